#include "runtime/checkpoint/references.h"

#include "runtime/checkpoint/blocks.h"
#include "support/checksum.h"

#include <algorithm>
#include <cstring>

namespace dtc {
namespace {

constexpr int64_t kLeastReferredBytes = int64_t{64} << 10;

uint64_t checksumOfElements(const Reference &reference, PartReader &reader) {
  Checksum checksum;
  streamStored(reference.parts, reference.spec, reader, [&](std::span<const std::byte> bytes) {
    checksum.add(bytes.data(), std::ssize(bytes));
  });
  return checksum.value();
}

/// The type that loses nothing of any part.
DType commonType(const std::vector<StoredPart> &parts) {
  const DType first = parts.front().dtype;
  auto hasIt = [&](const StoredPart &part) { return part.dtype == first; };
  return std::ranges::all_of(parts, hasIt) ? first : DType::F64;
}

} // namespace

References referToFrozenWeights(const Executor &executor, const PiecesByState &replacements) {
  References references;
  int64_t bytes = 0;
  for (const auto &state : executor.plan().state) {
    if (state->role != fb::Role::Parameter || state->trainable)
      continue;
    std::vector<StoredPart> parts = firstValueOf(*state, replacements);
    if (parts.empty() || specOf(*state->tensor).elements() == 0)
      continue;
    const TensorSpec spec{commonType(parts), state->tensor->shape};
    references[state->tensor->name] = {.spec = spec, .parts = std::move(parts)};
    bytes += spec.bytes();
  }
  if (bytes < kLeastReferredBytes)
    return {};

  Group &ranks = executor.ranks();
  PartReader reader;
  std::vector<uint64_t> own;
  int index = 0;
  for (const auto &entry : references)
    if (index++ % ranks.size() == ranks.rank())
      own.push_back(checksumOfElements(entry.second, reader));
  const std::vector<std::string> all =
      ranks.gather({reinterpret_cast<const char *>(own.data()), own.size() * sizeof(uint64_t)});
  index = 0;
  for (auto &entry : references) {
    std::memcpy(&entry.second.checksum,
                &all[index % ranks.size()][index / ranks.size() * sizeof(uint64_t)],
                sizeof(uint64_t));
    ++index;
  }
  return references;
}

bool isIntact(const Reference &reference) {
  try {
    PartReader reader;
    return checksumOfElements(reference, reader) == reference.checksum;
  } catch (const InputError &) {
    return false;
  }
}

void verifyReferences(const References &references, Group &ranks, std::string_view remedy) {
  PartReader reader;
  int index = 0;
  for (const auto &[name, reference] : references) {
    if (index++ % ranks.size() != ranks.rank())
      continue;
    uint64_t checksum = 0;
    try {
      checksum = checksumOfElements(reference, reader);
    } catch (const InputError &error) {
      throw InputError("{}; the checkpoint refers to this file for the frozen weight '{}'; {}",
                       error.what(), name, remedy);
    }
    if (checksum != reference.checksum)
      throw InputError("{}: tensor '{}': its hash is not that of the frozen weight with which the "
                       "checkpoint was trained; {}",
                       reference.parts.front().path, name, remedy);
  }
  ranks.barrier();
}

} // namespace dtc
