#include "runtime/data/input_loader.h"

#include "support/convert.h"

#include <algorithm>
#include <numeric>

namespace dtc::data {

InputLoader::InputLoader(const fb::TensorT &input, const Mesh &mesh, int rank, int64_t batchSize,
                         std::string field, const TensorSpec &stored)
    : input_(input.name), field_(std::move(field)), bytes_(spanOf(input, mesh).bytes()),
      from_(stored.dtype), to_(toDType(input.dtype)) {
  Shard shard = Shard::of(input, mesh, rank);
  std::vector<int64_t> held(shard.shape[0], batchSize);
  for (const IndexRun &run : shard.runs[0])
    std::iota(held.begin() + run.local, held.begin() + run.local + run.length, run.whole);
  const int64_t filler = !held.empty() && held.front() < batchSize ? held.front() : 0;
  for (int64_t local = 0; local < std::ssize(held); ++local)
    rows_.emplace_back(held[local] < batchSize ? held[local] : filler, local);
  std::ranges::sort(rows_);

  shard.shape.erase(shard.shape.begin());
  shard.runs.erase(shard.runs.begin());
  const Shard example = Shard::whole(stored.shape);
  forEachSharedStretch(example, example.strides(), shard,
                       [&](const Stretch &stretch) { stretches_.push_back(stretch); });
}

std::vector<int64_t> InputLoader::batchRows() const {
  std::vector<int64_t> rows(rows_.size());
  std::ranges::transform(rows_, rows.begin(), [](const auto &row) { return row.first; });
  return rows;
}

void InputLoader::place(int64_t batchRow, std::span<const std::byte> example,
                        std::byte *part) const {
  for (auto row = std::ranges::lower_bound(rows_, std::pair(batchRow, int64_t{0}));
       row != rows_.end() && row->first == batchRow; ++row) {
    std::byte *target = part + row->second * (bytes_ / std::ssize(rows_));
    for (const Stretch &stretch : stretches_)
      convertElements(from_, &example[stretch.source * bytesOf(from_)], to_,
                      target + stretch.target * bytesOf(to_), stretch.count, stretch.sourceStride,
                      stretch.targetStride);
  }
}

} // namespace dtc::data
