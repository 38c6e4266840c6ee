#include "runtime/data/examples.h"

#include "runtime/data/permutation.h"
#include "runtime/data/random.h"

#include <algorithm>

namespace dtc::data {

Examples Examples::holdOut(int64_t count) {
  held_ = count;
  Examples heldOut = *this;
  heldOut.areHeld_ = true;
  return heldOut;
}

void Examples::exclude(std::vector<int64_t> positions) {
  gaps_ = std::move(positions);
  for (int64_t i = 0; i < std::ssize(gaps_); ++i)
    gaps_[i] -= i;
}

int64_t Examples::size() const { return (areHeld_ ? held_ : rows_ - held_) - std::ssize(gaps_); }

int64_t Examples::stretchStart(int64_t stretch) const {
  return static_cast<int64_t>(static_cast<__int128_t>(stretch) * rows_ / held_);
}

int64_t Examples::heldRow(int64_t position) const {
  if (kind_ != Kind::Independent)
    return rows_ - held_ + position;
  const int64_t start = stretchStart(position);
  return start + Random(position).below(stretchStart(position + 1) - start);
}

int64_t Examples::keptRow(int64_t position) const {
  if (held_ == 0 || kind_ != Kind::Independent)
    return position;
  // Each stretch gives up one row, so stretchStart(s) - s rows are kept before stretch s.
  int64_t stretch = 0;
  for (int64_t last = held_ - 1; stretch < last;) {
    const int64_t middle = last - (last - stretch) / 2;
    if (stretchStart(middle) - middle <= position)
      stretch = middle;
    else
      last = middle - 1;
  }
  const int64_t row = position + stretch;
  return row < heldRow(stretch) ? row : row + 1;
}

int64_t Examples::rowAt(int64_t position) const {
  position += std::ranges::upper_bound(gaps_, position) - gaps_.begin();
  return areHeld_ ? heldRow(position) : keptRow(position);
}

void Examples::trainingBatch(int64_t batch, std::optional<int64_t> seed,
                             std::span<int64_t> rows) const {
  const int64_t batchesPerEpoch = size() / std::ssize(rows), inEpoch = batch % batchesPerEpoch;
  const Permutation order(size(), seed.value_or(0), batch / batchesPerEpoch);
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    const int64_t position =
        kind_ == Kind::Streams ? i * batchesPerEpoch + inEpoch : inEpoch * std::ssize(rows) + i;
    rows[i] = rowAt(seed ? order(position) : position);
  }
}

int64_t Examples::evaluationBatch(int64_t batch, std::span<int64_t> rows) const {
  const int64_t width = std::ssize(rows), count = std::min(width, size() - batch * width);
  for (int64_t i = 0; i < width; ++i)
    rows[i] = rowAt(evaluatedAt(batch, std::min(i, count - 1), width));
  return count;
}

int64_t Examples::evaluatedAt(int64_t batch, int64_t row, int64_t width) const {
  // The first streams are one longer, so that the real rows of the last batch come first.
  const int64_t streamStart = row * (size() / width) + std::min(row, size() % width);
  return kind_ == Kind::Streams ? streamStart + batch : batch * width + row;
}

} // namespace dtc::data
