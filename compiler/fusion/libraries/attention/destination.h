// The layout in which a result of attention is wanted.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// Models transpose attention's output to [batch, length, heads, width], and join the three
/// gradients for one projection. A kernel that writes them so in the first place saves the copies.
/// The *stored* tensor is what those ops make, and the *result* becomes a view of it.
class Destination {
public:
  /// Follows the reshapes and transposes that are a result's only use, apart from the gradient's.
  /// A result that must be converted from the kernel's `elementType` gains nothing by that.
  Destination(mlir::Value result, mlir::Type elementType);

  /// Extends the three to the concatenation of them, and returns whether there is one.
  static bool join(llvm::MutableArrayRef<Destination> gradients);

  mlir::Type storedType() const { return end().getType(); }
  graph::Tensor resultFrom(graph::Tensor stored) const;

  /// Gives the readers a tensor that already has the stored layout.
  void replaceWithStored(graph::Tensor stored) const;
  /// Gives them one that has the result's elements, in the result's order.
  void replaceWith(graph::Tensor value) const;
  /// The same, but the kernel that computes `value` writes it in the stored layout.
  void store(graph::Tensor value) const;

private:
  mlir::Value end() const { return ops.empty() ? result : ops.back()->getResult(0); }

  mlir::Value result;
  /// The views that follow the result, and then the op that reads the last of them.
  llvm::SmallVector<mlir::Operation *> users;
  /// Those of them that the kernel takes over.
  llvm::SmallVector<mlir::Operation *> ops;
};

} // namespace dtc::fusion
