#pragma once

#include "llvm/ADT/StringRef.h"

#include <memory>
#include <vector>

namespace llvm {
class TargetMachine;
}

namespace dtc::codegen::cpu {

/// What code is generated for.
struct Processor {
  bool has(llvm::StringRef feature) const;
  /// How many f32 a register holds.
  int64_t registerLanes() const { return has("avx512f") ? 16 : has("avx") ? 8 : 4; }
  /// For one thread's use.
  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  /// The model that the code is tuned for.
  std::string name;
  /// All that the code may use beyond plain x86-64.
  std::vector<std::string> features;
};

} // namespace dtc::codegen::cpu
