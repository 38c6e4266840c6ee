#include "runtime/data/examples.h"

#include "runtime/data/permutation.h"

#include <algorithm>

namespace dtc {

Examples::Examples(std::shared_ptr<Dataset> dataset) : dataset_(std::move(dataset)) {}

int64_t Examples::size() const { return rows_ ? std::ssize(*rows_) : dataset_->description().rows; }

Examples Examples::holdOut(int64_t count) {
  // No epoch has this number, so the choice is unrelated to the order of training.
  const Permutation order(size(), /*seed=*/0, /*epoch=*/-1);
  std::vector<int64_t> kept, held;
  for (int64_t position = 0; position < size(); ++position)
    (order(position) < count ? held : kept).push_back(rowAt(position));
  rows_ = std::move(kept);
  Examples heldOut(dataset_);
  heldOut.rows_ = std::move(held);
  return heldOut;
}

void Examples::trainingBatch(int64_t step, std::optional<int64_t> seed,
                             std::span<int64_t> rows) const {
  const int64_t stepsPerEpoch = size() / std::ssize(rows);
  const Permutation order(size(), seed.value_or(0), (step - 1) / stepsPerEpoch);
  int64_t position = (step - 1) % stepsPerEpoch * std::ssize(rows);
  for (int64_t &row : rows) {
    row = rowAt(seed ? order(position) : position);
    ++position;
  }
}

int64_t Examples::evaluationBatch(int64_t first, std::span<int64_t> rows) const {
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    rows[i] = rowAt(std::min(first + i, size() - 1));
  return std::min(std::ssize(rows), size() - first);
}

} // namespace dtc
