// A *head* is a product with a wide result, such as logits, together with the ops before and after
// it that work on each row by itself: the last layers, the loss, and the gradients of all these.
#pragma once

#include "compiler/simplify/row_cut.h"
#include "compiler/simplify/row_support.h"

namespace dtc {

struct Head {
  /// A tensor from outside the head, with one element for each row.
  struct Mask {
    mlir::Value value;
    Rows rows;
    bool operator==(const Mask &) const = default;
  };

  /// Whether ops outside the head are better given a copy of the op than its result.
  static bool isRepeatable(mlir::Operation *op);

  /// In the order of their block. No path leads out of them and back.
  llvm::MapVector<mlir::Operation *, RowCut> members;
  /// The members that others need. None is wide.
  llvm::SmallVector<mlir::Operation *> outputs;
  /// The other rows give zero in every output.
  Support support = Support::none();
  llvm::SmallVector<Mask> masks;
};

/// The rows of the product's result if that is wide and is reduced along its columns, or else none.
Rows rowsOfLogits(graph::DotOp product);
/// Nothing if a wide tensor is needed as a whole.
std::optional<Head> findHead(graph::DotOp product, const Rows &rows);

} // namespace dtc
