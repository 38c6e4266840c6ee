// The dist dialect.
#pragma once

#include "dialects/graph/graph.h"

#include "dialects/dist/dist_dialect.h.inc"
#include "dialects/dist/dist_enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/dist/dist_attrs.h.inc"

#define GET_OP_CLASSES
#include "dialects/dist/dist_ops.h.inc"

namespace dtc::dist {

/// A ReplicatedAttr, a SplitAttr or a PendingAttr.
using Placement = mlir::Attribute;

//===--- Between propagation and partitioning ---===//

/// That of a state, or of an op's result.
Placement placementOf(mlir::Operation *op);
void setPlacement(mlir::Operation *op, Placement placement);

//===--- After partitioning ---===//

llvm::SmallVector<AxisAttr> meshOf(mlir::ModuleOp module);
void appendAxis(mlir::ModuleOp module, AxisAttr axis);

/// How the local tensor of a state or an input comes from the whole one.
struct Layout {
  mlir::RankedTensorType whole;
  llvm::SmallVector<SplitAttr> splits;

  /// `local` is the type that `op` has now.
  static Layout of(mlir::Operation *op, mlir::RankedTensorType local);
  void attachTo(mlir::Operation *op) const;
};

/// The name of the graph.scalar that holds a rank's index along `axis`.
std::string rankScalarName(AxisAttr axis);

} // namespace dtc::dist
