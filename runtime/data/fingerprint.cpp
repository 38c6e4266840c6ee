#include "runtime/data/fingerprint.h"

#include "runtime/data/damage.h"
#include "support/checksum.h"

#include <algorithm>

namespace dtc::data {
namespace {

/// Checkpoints keep the checksums, so the sample must stay the same between releases.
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

} // namespace

std::map<std::string, uint64_t> fingerprintOf(const Dataset &dataset, const Examples &examples) {
  const int64_t count = std::min(examples.size(), sampleSizeOf(dataset.description()));
  std::map<std::string, Checksum> checksums;
  Record record;
  for (int64_t i = 0; i < count; ++i) {
    try {
      dataset.read(examples.rowAt(i * examples.size() / count), record);
    } catch (const Damage &) {
      // The step that needs this example deals with it.
      continue;
    }
    for (const auto &[name, bytes] : record.fields)
      checksums[name].add(bytes.data(), std::ssize(bytes));
    if (dataset.description().images) {
      const uint64_t picture = record.picture.checksum();
      checksums[field::kImage].add(&picture, sizeof picture);
    }
  }
  std::map<std::string, uint64_t> values;
  for (const auto &[name, checksum] : checksums)
    values[name] = checksum.value();
  return values;
}

} // namespace dtc::data
