#include "runtime/data/batches.h"

#include "runtime/data/damage.h"
#include "runtime/data/parallel_for.h"

#include <cstring>

namespace dtc::data {
namespace {

/// The labels of an epoch's random streams.
enum Stream : uint8_t { kExampleStream, kReplacementStream, kMixStream };

/// Partners are neighbours, which mostly lie on one rank, so mixing rarely reads anything twice.
int64_t partnerOf(int64_t row, int64_t rows) {
  return (row ^ 1) < rows ? row ^ 1 : std::max<int64_t>(row - 1, 0);
}

} // namespace

Batches::Batches(Catalog &catalog, Split split, Pipeline pipeline,
                 const std::set<std::string> &wanted, int64_t batchSize, bool feedsModel)
    : catalog_(catalog), training_(split == Split::Training), pipeline_(std::move(pipeline)),
      examples_(catalog.examples(split, pipeline_.prepare(wanted))), batchSize_(batchSize) {
  if (training_ && feedsModel)
    pipeline_.requireTargets(wanted);
  if (training_ && examples_.size() < batchSize)
    throw InputError("{}: its {} examples do not fill one batch; lower data.batch_size from {}",
                     pipeline_.path(), examples_.size(), batchSize);
}

Random Batches::randomOf(int64_t epoch) const {
  return training_ ? Random(catalog_.seed()).fork(epoch) : Random(0);
}

std::optional<Batches::Batch> Batches::operator[](int64_t number) const {
  Batch batch{std::vector<int64_t>(batchSize_), batchSize_, randomOf(0)};
  if (training_) {
    examples_.trainingBatch(
        number, catalog_.table().shuffle ? std::optional(catalog_.seed()) : std::nullopt,
        batch.rows);
    batch.random = randomOf(number / (examples_.size() / batchSize_));
    batch.mixWeight = pipeline_.drawMixWeight(batch.random.fork(kMixStream).fork(number));
  } else if (number * batchSize_ < examples_.size()) {
    batch.count = examples_.evaluationBatch(number, batch.rows);
  } else {
    return std::nullopt;
  }
  return batch;
}

void Batches::dropDamaged(Group &ranks, int64_t threads) {
  if (training_ || !pipeline_.decodes() || !catalog_.table().options->skipsDamage)
    return;
  std::string found;
  std::mutex mutex;
  const int64_t share = (examples_.size() - ranks.rank() + ranks.size() - 1) / ranks.size();
  parallelFor(share, threads, [&](int64_t index) {
    const int64_t position = index * ranks.size() + ranks.rank(), row = examples_.rowAt(position);
    try {
      Record record;
      pipeline_.make(row, randomOf(0).fork(kExampleStream).fork(row), record);
    } catch (const Damage &damage) {
      catalog_.warn(fmt::format("{}; skipping it", damage.what()));
      const std::lock_guard lock(mutex);
      found.append(reinterpret_cast<const char *>(&position), sizeof position);
    }
  });
  std::vector<int64_t> positions;
  for (const std::string &part : ranks.gather(found))
    for (size_t at = 0; at < part.size(); at += sizeof(int64_t))
      std::memcpy(&positions.emplace_back(), &part[at], sizeof(int64_t));
  std::ranges::sort(positions);
  examples_.exclude(std::move(positions));
  if (examples_.size() == 0)
    throw InputError("{}: every example is damaged", pipeline_.path());
}

Batches::Maker::Example &Batches::Maker::fetch(const Batch &batch, int64_t row) {
  constexpr int kMaxAttempts = 100;
  const int64_t wanted = batch.rows[row];
  if (recent_[newest_].wanted != wanted)
    newest_ ^= 1;
  Example &example = recent_[newest_];
  if (example.wanted == wanted)
    return example;

  example.wanted = -1;
  example.source = wanted;
  Random replacements = batch.random.fork(kReplacementStream).fork(wanted);
  for (int attempt = 1;; ++attempt) {
    try {
      batches_.pipeline_.make(example.source, batch.random.fork(kExampleStream).fork(wanted),
                              example.record);
      example.wanted = wanted;
      return example;
    } catch (const Damage &damage) {
      if (!batches_.catalog_.table().options->skipsDamage)
        throw Damage("{}; data.on_damage = \"skip\" would leave it out", damage.what());
      if (!batches_.training_)
        throw;
      if (attempt == kMaxAttempts)
        throw Damage("{}; the {} examples tried before it were damaged too", damage.what(),
                     attempt - 1);
      batches_.catalog_.warn(fmt::format("{}; skipping it", damage.what()));
    }
    example.source = batches_.examples_.rowAt(replacements.below(batches_.examples_.size()));
  }
}

int64_t Batches::Maker::sourceOf(const Batch &batch, int64_t row, const std::string &field) {
  const bool isPartners = field == field::kMixLabel && batch.mixWeight != 1;
  return fetch(batch, isPartners ? partnerOf(row, batch.count) : row).source;
}

const Record &Batches::Maker::make(const Batch &batch, int64_t row) {
  Record &own = fetch(batch, row).record;
  if (batch.mixWeight == 1)
    return own;
  const int64_t partner = partnerOf(row, batch.count);
  batches_.pipeline_.mix(own, fetch(batch, partner).record, batch.mixWeight, mixed_);
  return mixed_;
}

} // namespace dtc::data
