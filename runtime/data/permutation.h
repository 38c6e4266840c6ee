#pragma once

#include <cstdint>

namespace dtc::data {

/// A pseudo-random order of [0, size) that takes no memory. Checkpoints rely on it to continue the
/// data, so it is the same on every machine and must stay so between releases.
class Permutation {
public:
  Permutation(int64_t size, int64_t seed, int64_t epoch);

  int64_t operator()(int64_t position) const;

private:
  uint64_t size_;
  uint64_t key_;
  int halfBits_;
};

} // namespace dtc::data
