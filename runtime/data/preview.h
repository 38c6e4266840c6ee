// `dtc data`: what a recipe's data holds and what the loader makes of it, without a model.
#pragma once

#include "formats/recipe/recipe.h"

namespace dtc::data {

struct PreviewOptions {
  /// "train", "validation" or "test". Absent: all are described, or the first is loaded.
  std::optional<std::string> split;
  /// The number of the first batch, from 1.
  std::optional<int64_t> step;
  /// Absent: one if there is a `step` or an `output`, or else none.
  std::optional<int64_t> batches;
  /// Empty: all.
  std::vector<std::string> fields;
  /// A safetensors file for the batches' rows.
  std::string output;
  /// A text file for the captions of all splits.
  std::string captions;
};

void previewData(const Recipe::Data &data, int64_t seed, int64_t evalBatchSize,
                 const PreviewOptions &options);

} // namespace dtc::data
