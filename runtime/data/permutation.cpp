#include "runtime/data/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dtc {
namespace {

/// One step of SplitMix64.
uint64_t mix(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

// Narrower halves, or fewer rounds, favour some orders of a tiny data set.
constexpr int kMinHalfBits = 3;
constexpr int kRounds = 8;

} // namespace

Permutation::Permutation(int64_t size, int64_t seed, int64_t epoch)
    : size_(size), key_(mix(mix(seed) + epoch)),
      halfBits_(std::max(kMinHalfBits, static_cast<int>(std::bit_width(size_) + 1) / 2)) {}

// A Feistel network permutes a range of 2 * halfBits_ bits. Following it until it returns to
// [0, size) permutes that smaller range.
int64_t Permutation::operator()(int64_t position) const {
  const uint64_t mask = (uint64_t{1} << halfBits_) - 1;
  uint64_t value = position;
  do {
    uint64_t left = value >> halfBits_, right = value & mask;
    for (int round = 0; round < kRounds; ++round)
      left = std::exchange(right, left ^ (mix(key_ ^ (right * kRounds + round)) & mask));
    value = left << halfBits_ | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

} // namespace dtc
