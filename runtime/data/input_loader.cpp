#include "runtime/data/input_loader.h"

#include "support/convert.h"
#include "support/error.h"

#include <algorithm>
#include <fmt/format.h>
#include <numeric>

namespace dtc {
namespace {

const TensorSpec &matchField(const fb::TensorT &input, const Dataset &dataset,
                             const std::string &field) {
  const auto &fields = dataset.description().fields;
  const auto found = fields.find(field);
  if (found == fields.end()) {
    std::vector<std::string> names;
    names.reserve(fields.size());
    for (const auto &known : fields)
      names.push_back(known.first);
    throw InputError("{}: field '{}': the data has only '{}'; data.inputs says which of them feeds "
                     "the model's input '{}'",
                     dataset.fileOf(names.front()), field, fmt::join(names, "', '"), input.name);
  }
  const TensorSpec &stored = found->second;
  const TensorSpec wanted{toDType(input.dtype), {input.shape.begin() + 1, input.shape.end()}};
  const bool converts =
      isLossless(stored.dtype, wanted.dtype) || (isFloat(stored.dtype) && isFloat(wanted.dtype));
  if (stored.shape != wanted.shape || !converts)
    throw InputError("{}: field '{}': an example is {}, but the model's input '{}' is {}{}",
                     dataset.fileOf(field), field, stored.str(), input.name, wanted.str(),
                     stored.shape == wanted.shape ? ", and converting could change values" : "");
  return stored;
}

} // namespace

InputLoader::InputLoader(const fb::TensorT &input, const Mesh &mesh, int rank,
                         const Dataset &dataset, std::string field)
    : dataset_(&dataset), input_(input.name), field_(std::move(field)), span_(spanOf(input, mesh)),
      to_(toDType(input.dtype)) {
  const TensorSpec &stored = matchField(input, dataset, field_);
  from_ = stored.dtype;
  example_.resize(stored.bytes());

  Shard shard = Shard::of(input, mesh, rank);
  batchRows_.assign(shard.shape[0], 0);
  for (const Run &run : shard.runs[0])
    std::iota(batchRows_.begin() + run.local, batchRows_.begin() + run.local + run.length,
              run.whole);

  shard.shape.erase(shard.shape.begin());
  shard.runs.erase(shard.runs.begin());
  rowsHavePadding_ = shard.compact().shape != shard.shape;
  const Shard example = Shard::whole(stored.shape);
  forEachSharedStretch(example, example.strides(), shard,
                       [&](const Stretch &stretch) { stretches_.push_back(stretch); });
}

void InputLoader::load(std::span<const int64_t> rows, std::byte *target) {
  if (rowsHavePadding_)
    std::fill_n(target, span_.bytes(), std::byte{0});
  for (int64_t batchRow : batchRows_) {
    // The last micro-batch may reach past the batch.
    dataset_->read(field_, rows[std::min(batchRow, std::ssize(rows) - 1)], example_.data());
    for (const Stretch &stretch : stretches_)
      convertElements(from_, &example_[stretch.source * bytesOf(from_)], to_,
                      target + stretch.target * bytesOf(to_), stretch.count, stretch.sourceStride,
                      stretch.targetStride);
    target += span_.bytes() / std::ssize(batchRows_);
  }
}

} // namespace dtc
