// The description of each kind of target. Each function takes the part of the target's name after
// the colon, if there is one, and throws an InputError if that names no architecture.
#pragma once

#include "compiler/target/target.h"

#include <optional>

namespace dtc {

Target describeCpu(std::optional<llvm::StringRef> processor);
Target describeCuda(std::optional<llvm::StringRef> architecture);

} // namespace dtc
