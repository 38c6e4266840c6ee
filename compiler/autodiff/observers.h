#pragma once

#include "mlir/IR/Operation.h"

namespace dtc {

/// An observer is a run of ops with one origin that stands after the backward pass but has its
/// phase, such as the statistics of one call of a layer. Moves each to where its last operand is
/// computed, so that activations and their gradients need not outlive that point. `last` ends the
/// backward pass.
void hoistObservers(mlir::Operation *last);

} // namespace dtc
