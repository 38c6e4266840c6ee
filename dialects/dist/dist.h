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

//===--- Before propagation ---===//

/// The ways of splitting a parameter that a user can ask for. Each axis says which of them it
/// serves.
constexpr llvm::StringLiteral kDataAxis = "data", kExpertAxis = "expert", kTensorAxis = "tensor";
/// The pin of a parameter that must not be split.
constexpr int64_t kNoDim = -1;

/// The dimension of `state` that must be split along `axis`, if that is not left to the compiler.
std::optional<int64_t> pinnedDim(graph::StateOp state, llvm::StringRef axis);
void pinDim(graph::StateOp state, llvm::StringRef axis, int64_t dim);

/// Null unless `state` is a stack of jobs that have no owners yet.
JobsAttr jobsOf(graph::StateOp state);
/// Null removes the attribute.
void setJobs(graph::StateOp state, JobsAttr jobs);

//===--- Between propagation and partitioning ---===//

/// That of a state, or of an op's first result.
Placement placementOf(mlir::Operation *op);
Placement placementOf(mlir::Value value);
/// Takes one for a state, and one for each result of another op. None leaves all replicated.
void setPlacement(mlir::Operation *op, llvm::ArrayRef<Placement> placements);

/// Notes that a reshard, or the collective that it became, gathers a tensor that was meant to stay
/// split.
void markForced(mlir::Operation *op);
/// Removes that note, and returns whether there was one.
bool takeForced(mlir::Operation *op);

//===--- After partitioning ---===//

llvm::SmallVector<AxisAttr> meshOf(mlir::ModuleOp module);
/// Makes `axis` the outermost.
void addAxis(mlir::ModuleOp module, AxisAttr axis);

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
