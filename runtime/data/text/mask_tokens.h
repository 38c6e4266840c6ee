#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/random.h"

namespace dtc::data {

/// The fields that masking adds to sequences of `length` tokens.
Fields fieldsOfMasking(const transform::MaskTokens &step, int64_t length);

/// BERT's masking of the i64 field `tokens`. It chooses a fixed share of the tokens that are
/// neither special nor `barred`, and of those masks 80%, replaces 10% at random and leaves the
/// rest.
void maskTokens(const transform::MaskTokens &step, Random random, const std::string &tokens,
                const std::vector<bool> &barred, Record &record);

} // namespace dtc::data
