#include "runtime/data/fingerprint.h"

#include "runtime/data/damage.h"
#include "support/checksum.h"

#include <algorithm>

namespace dtc::data {
namespace {

// Checkpoints keep the checksums, so these numbers must stay the same between releases. Costs are
// in bytes of reading, and kMostCost takes about a second.
constexpr int64_t kMostCost = int64_t{1} << 29, kCostOfExample = 2048, kCostOfDecodedPixel = 8;

int64_t sampleSizeOf(const Dataset::Description &description) {
  constexpr int64_t kMostBytes = int64_t{16} << 20, kLeast = 256, kMost = 16384;
  int64_t bytes = 1;
  for (const auto &field : description.fields)
    bytes += field.second.bytes();
  if (const auto &images = description.images) {
    if (!images->size)
      return kLeast;
    bytes += int64_t{images->size->height} * images->size->width * images->channels;
  }
  return std::clamp(kMostBytes / bytes, kLeast, kMost);
}

/// Adds examples to a checksum for each field, and counts what reading them has cost.
struct Summer {
  void add(int64_t row) {
    cost += kCostOfExample;
    try {
      dataset.read(row, record);
    } catch (const Damage &) {
      // The step that needs this example deals with it.
      return;
    }
    for (const auto &[name, bytes] : record.fields) {
      checksums[name].add(bytes.data(), std::ssize(bytes));
      cost += std::ssize(bytes);
    }
    if (const auto &images = dataset.description().images) {
      const uint64_t picture = record.picture.checksum();
      checksums[field::kImage].add(&picture, sizeof picture);
      const auto [height, width] = record.picture.size();
      cost += int64_t{height} * width * (images->size ? images->channels : kCostOfDecodedPixel);
    }
  }

  const Dataset &dataset;
  std::map<std::string, Checksum> checksums{};
  int64_t cost = 0;
  Record record{};
};

} // namespace

std::map<std::string, uint64_t> fingerprintOf(const Dataset &dataset, const Examples &examples) {
  const int64_t size = examples.size(), count = std::min(size, sampleSizeOf(dataset.description()));
  auto sampled = [&](int64_t index) { return index * size / count; };
  Summer summer{dataset};
  for (int64_t i = 0; i < count; ++i)
    summer.add(examples.rowAt(sampled(i)));
  if (count < size && summer.cost / count <= kMostCost / size)
    for (int64_t i = 0; i < count; ++i)
      for (int64_t position = sampled(i) + 1; position < sampled(i + 1); ++position)
        summer.add(examples.rowAt(position));

  std::map<std::string, uint64_t> values;
  for (const auto &[name, checksum] : summer.checksums)
    values[name] = checksum.value();
  return values;
}

} // namespace dtc::data
