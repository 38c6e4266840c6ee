#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <vector>

namespace dtc::codegen::cpu {

using ObjectFile = llvm::SmallVector<char, 0>;

/// Links a shared object with lld, in this process.
std::vector<uint8_t> link(llvm::ArrayRef<ObjectFile> objects);

} // namespace dtc::codegen::cpu
