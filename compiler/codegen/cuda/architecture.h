#pragma once

#include "llvm/ADT/StringRef.h"

#include <memory>

namespace llvm {
class TargetMachine;
}

namespace dtc::codegen::cuda {

/// The oldest GPU that code is generated for. The driver compiles it for any newer one.
struct Architecture {
  /// From "cuda" or "cuda:NAME". Throws an InputError for any other target.
  static Architecture named(llvm::StringRef target);

  std::unique_ptr<llvm::TargetMachine> createMachine() const;

  /// Such as "sm_80".
  std::string name;
  /// Ten times the version of PTX.
  int ptx = 0;
};

} // namespace dtc::codegen::cuda
