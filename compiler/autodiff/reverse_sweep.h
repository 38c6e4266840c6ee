// Reverse-mode differentiation of a list of ops: of a program, a function's stage or a scan's body.
#pragma once

#include "dialects/graph/graph.h"

#include <map>

namespace dtc {

/// Visits ops from the last to the first. By the time that it reaches one, all the users of its
/// results have added their terms to those results' gradients, and the op's `vjp` hands them on:
///
///     forward        term for      backward
///     y = x * w      x             dx1 = dy * w
///                    w             dw  = dy * x
///     z = y + x      y, and x      dy  = dz,  dx2 = dz     so dx = dx2 + dx1
class ReverseSweep {
public:
  /// Stands in for `vjp`, for the ops that have none. Returns nothing to leave the op to its own.
  using Rule = std::function<std::optional<llvm::SmallVector<mlir::Value>>(
      mlir::Operation *op, llvm::ArrayRef<mlir::Value> cotangents, llvm::ArrayRef<bool> wanted)>;

  /// Builds with `b`. Only the `varied` values get gradients.
  ReverseSweep(graph::Builder &b, const llvm::DenseSet<mlir::Value> &varied, Rule rule = nullptr)
      : b(b), varied(varied), rule(std::move(rule)) {}

  /// Adds a term to the gradient of `value`.
  void add(mlir::Value value, mlir::Value term);
  void run(llvm::ArrayRef<mlir::Operation *> ops);
  /// Null if it is zero. No term may be added to it afterwards.
  mlir::Value gradientOf(mlir::Value value);
  /// Replaces the results of `gradient` with the gradients of its sources.
  void replaceResults(graph::GradientOp gradient);

private:
  /// The gradient of one value. A tensor that is cut into many slices gets its gradient as one
  /// concatenation, and not as a sum of as many tensors that are mostly zero.
  class Sum {
  public:
    void add(graph::Tensor term);
    mlir::Value finish(graph::Builder &b);

  private:
    int64_t lengthOf(graph::PadOp tile) const { return graph::shapeOf(tile.getInput())[dim]; }
    bool tryToAddTile(graph::PadOp pad);
    graph::Tensor joinTiles(graph::Builder &b);

    mlir::Value dense;
    /// Pads along `dim` whose operands do not overlap, by where those start.
    std::map<int64_t, graph::PadOp> tiles;
    int64_t dim = 0;
  };

  graph::Builder &b;
  const llvm::DenseSet<mlir::Value> &varied;
  Rule rule;
  llvm::DenseMap<mlir::Value, Sum> sums;
};

} // namespace dtc
