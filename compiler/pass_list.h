// Passes in their order. Unlike MLIR's pass manager, it lets its owner run any part of them, which
// is what compiling from a dump takes.
#pragma once

#include "mlir/Pass/Pass.h"

namespace dtc {

struct PassList {
  void addPass(std::unique_ptr<mlir::Pass> pass) { all.push_back(std::move(pass)); }

  std::vector<std::unique_ptr<mlir::Pass>> all;
};

} // namespace dtc
