#include "runtime/data/permutation.h"

#include "runtime/data/random.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace dtc::data {
namespace {

// Narrower halves, or fewer rounds, favour some orders of a tiny data set.
constexpr int kMinHalfBits = 3;
constexpr int kRounds = 8;

} // namespace

Permutation::Permutation(int64_t size, int64_t seed, int64_t epoch)
    : size_(size), key_(mixBits(mixBits(seed) + epoch)),
      halfBits_(std::max(kMinHalfBits, static_cast<int>(std::bit_width(size_) + 1) / 2)) {}

// A Feistel network permutes a range of 2 * halfBits_ bits. Following it until it returns to
// [0, size) permutes that smaller range.
int64_t Permutation::operator()(int64_t position) const {
  const uint64_t mask = (uint64_t{1} << halfBits_) - 1;
  uint64_t value = position;
  do {
    uint64_t left = value >> halfBits_, right = value & mask;
    for (int round = 0; round < kRounds; ++round)
      left = std::exchange(right, left ^ (mixBits(key_ ^ (right * kRounds + round)) & mask));
    value = left << halfBits_ | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

} // namespace dtc::data
