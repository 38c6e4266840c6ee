#include "support/checksum.h"

#include "support/file.h"

#include <algorithm>
#include <fmt/core.h>
#include <vector>
#include <xxhash.h>

namespace dtc {

Checksum::Checksum()
    : state_(XXH3_createState(), [](XXH3_state_t *state) { XXH3_freeState(state); }) {
  if (!state_)
    throw std::bad_alloc();
  XXH3_64bits_reset(state_.get());
}

void Checksum::add(const void *data, int64_t bytes) {
  XXH3_64bits_update(state_.get(), data, bytes);
}

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

uint64_t checksumOf(const void *data, int64_t bytes) { return XXH3_64bits(data, bytes); }

uint64_t checksumOf(const InputFile &file) {
  constexpr int64_t kChunkBytes = int64_t{1} << 20;
  std::vector<char> chunk(kChunkBytes);
  Checksum checksum;
  for (int64_t offset = 0; offset < file.size(); offset += kChunkBytes) {
    const int64_t bytes = std::min(kChunkBytes, file.size() - offset);
    file.read(offset, bytes, chunk.data());
    checksum.add(chunk.data(), bytes);
  }
  return checksum.value();
}

std::string digitsOf(uint64_t checksum) { return fmt::format("{:016x}", checksum); }

} // namespace dtc
