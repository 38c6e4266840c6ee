#pragma once

#include "dialects/kernel/kernel.h"

#include <unordered_map>

namespace dtc::fusion {

/// Adds kernels to a module, keeping one of each.
class KernelTable {
public:
  explicit KernelTable(mlir::ModuleOp module);

  /// Returns the name of an equal kernel, or else adds this one with a number after its name.
  llvm::StringRef add(mlir::OwningOpRef<mlir::Operation *> kernel);

private:
  mlir::SymbolTable symbols;
  /// Kernels stand before the first program.
  mlir::Block::iterator end;
  std::unordered_multimap<size_t, mlir::Operation *> kernels;
};

} // namespace dtc::fusion
