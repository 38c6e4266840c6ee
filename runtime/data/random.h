#pragma once

#include <cstdint>

namespace dtc::data {

/// One step of SplitMix64.
constexpr uint64_t mixBits(uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

/// A stream of random numbers that its key decides. Unlike the standard library's distributions, it
/// is the same in every build, which a resumed run relies on.
class Random {
public:
  explicit Random(uint64_t key) : key_(mixBits(key)) {}

  /// An unrelated stream for each `label`, whatever has been drawn from this one.
  Random fork(uint64_t label) const { return Random(~key_ + mixBits(label)); }

  /// From 0 to `count` - 1.
  int64_t below(int64_t count);
  /// In [least, most).
  double uniform(double least = 0, double most = 1);
  bool chance(double probability) { return uniform() < probability; }
  /// From the distribution Beta(alpha, alpha).
  double beta(double alpha);

private:
  uint64_t bits() { return mixBits(key_ ^ mixBits(drawn_++)); }
  double normal();
  double logOfGamma(double shape);

  uint64_t key_;
  uint64_t drawn_ = 0;
};

} // namespace dtc::data
