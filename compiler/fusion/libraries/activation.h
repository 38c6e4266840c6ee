// The activations that cuBLASLt can apply to a product before it stores it.
#pragma once

#include "dialects/kernel/kernel.h"

namespace dtc::fusion {

/// A function that the model applies to each element of a 16-bit product, and then rounds.
struct FoundActivation {
  kernel::Activation kind;
  /// The f32 tensors that the function takes: the product plus its bias; or, for GELU's gradient,
  /// the widened input of that GELU and then the product.
  llvm::SmallVector<mlir::Value, 2> inputs;
  /// Its ops, each after those that it reads. The last rounds to 16 bits.
  llvm::SmallVector<mlir::Operation *> ops;
  /// Null if there is none.
  mlir::Value bias;

  mlir::Value result() const { return ops.back()->getResult(0); }
};

/// ReLU, GELU in its tanh form, or the gradient of that GELU, if it is all that reads the dense
/// `matrix`, and applying it would otherwise take a pass over memory for that alone.
std::optional<FoundActivation> findActivation(mlir::Value matrix, int64_t columns);

/// The same function as a kernel of its own, from 16-bit inputs.
mlir::OwningOpRef<kernel::LoopsOp> buildUnfused(const FoundActivation &activation);

/// Makes the model read the results of a call that applies the activation.
void useActivated(const FoundActivation &activation, kernel::CallOp call);

} // namespace dtc::fusion
