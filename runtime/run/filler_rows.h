// Tests whether the rows that fill up the last batch of an evaluation change its results.
#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/run/batch_source.h"
#include "support/function_ref.h"

namespace dtc {

/// Masks keep filler out of sums, but not out of an op that moves values between rows, such as
/// x.roll(1). Many such models are right all the same, as is a mixture of experts that sorts its
/// tokens and puts them back. So if the program has such an op and the last batch is not full, this
/// runs that batch with up to `trials` different examples as its filler. `runAlone` returns the
/// outputs for a source of one batch.
///
/// Throws a BadBatch if a metric or a real row of an output differs by more than rounding.
void requireHarmlessFiller(BatchSource &batches, const Recipe &recipe, int64_t trials,
                           FunctionRef<Outputs(BatchSource &)> runAlone);

} // namespace dtc
