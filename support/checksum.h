// XXH3, 64 bits: it detects damage, not tampering.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct XXH3_state_s;

namespace dtc {

class InputFile;

/// The checksum of data that arrives in parts.
class Checksum {
public:
  Checksum();
  void add(const void *data, int64_t bytes);
  uint64_t value() const;

private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s *)> state_;
};

uint64_t checksumOf(const void *data, int64_t bytes);
uint64_t checksumOf(const InputFile &file);

/// A checksum as manifests and fingerprints spell it.
std::string digitsOf(uint64_t checksum);

} // namespace dtc
