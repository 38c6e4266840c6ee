// Random numbers as pure functions of the seed, the step, a key and an element's position in the
// whole tensor. They are therefore the same under any sharding or recomputation, and must stay the
// same in every release.
#pragma once

#include "dialects/graph/tensor.h"

namespace dtc::graph {

/// An i64 scalar that names one draw. `key` is a parameter's name, or a module's path and call.
/// A draw made for initialisation does not depend on the step.
Tensor randomStream(Builder &b, llvm::StringRef key, bool dependsOnStep);
/// One stream for each step of a scan.
Tensor streamsOfSteps(Tensor stream, int64_t steps);

/// f32 multiples of 2^-24 in [0, 1).
Tensor uniform(Tensor stream, DimsRef shape);
/// f32 with mean 0 and deviation 1.
Tensor normal(Tensor stream, DimsRef shape);

/// Each element's position, as the counter of a draw. Micro-batches go on counting from each other.
Tensor drawnPositions(Builder &b, DimsRef shape);
/// Element i of `uniform(stream, shape)` is `uniformAt(stream + i, keyOf(stream))`.
Tensor keyOf(Tensor stream);
Tensor uniformAt(Tensor counters, Tensor key);
double uniformAt(int64_t counter, int64_t key);

} // namespace dtc::graph
