// Builds the body of a region from ops of the block around it.
#pragma once

#include "dialects/graph/control.h"

#include "mlir/IR/IRMapping.h"

namespace dtc {

class RegionBody {
public:
  explicit RegionBody(graph::Origin origin);

  /// Appends to the body.
  graph::Builder &builder() { return b; }
  mlir::ValueRange inputs() const { return outerValues; }

  /// Adds a carried input, and returns its current value. All come before any other input.
  mlir::Value carry(mlir::Value first);
  /// From now on `inner` stands for `outer`.
  void map(mlir::Value outer, mlir::Value inner) { mapping.map(outer, inner); }
  /// What stands for `outer`. If nothing does yet, free ops are copied and the rest become inputs.
  mlir::Value lookup(mlir::Value outer);
  void copy(mlir::Operation *op);
  /// Ends the body, and hands it to `op`, whose region is still empty.
  void finish(graph::Control op, mlir::ValueRange yielded);

private:
  mlir::Value addInput(mlir::Value outer);

  std::unique_ptr<mlir::Block> code;
  graph::Builder b;
  mlir::IRMapping mapping;
  llvm::SmallVector<mlir::Value> outerValues;
};

} // namespace dtc
