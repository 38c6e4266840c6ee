// Keywords that a few functions of the table take beyond ATen's arguments: facts that the language
// cannot see.
#pragma once

#include "frontends/lang/library.h"
#include "frontends/torch/archive/program.h"

namespace dtc::torch {

/// For indexing, `counting` gives for each index tensor the dimension along which it counts 0, 1, 2
/// and so on, or None; `x[arange(batch), i]` then keeps each row to itself.
/// For ops that look at strides, `memory_order` is TensorMeta::memoryOrder of the first input.
void addHints(const Graph &graph, const Node &node, lang::LibraryCall &call);

} // namespace dtc::torch
