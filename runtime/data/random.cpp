#include "runtime/data/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace dtc::data {

int64_t Random::below(int64_t count) {
  return static_cast<int64_t>(static_cast<__uint128_t>(bits()) * count >> 64);
}

double Random::uniform(double least, double most) {
  return least + (most - least) * static_cast<double>(bits() >> 11) * 0x1p-53;
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

// Marsaglia and Tsang's method for shape + 1, brought down to `shape` by a power of a uniform
// number. That power underflows for small shapes, hence the logarithm.
double Random::logOfGamma(double shape) {
  const double d = shape + 2.0 / 3;
  while (true) {
    const double x = normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - uniform()) <= x * x / 2 + d * (1 - v + std::log(v)))
      return std::log(d * v) + std::log(1 - uniform()) / shape;
  }
}

double Random::beta(double alpha) {
  // Beyond these the distribution is at its limit, and the terms would overflow.
  alpha = std::clamp(alpha, 1e-100, 1e100);
  const double first = logOfGamma(alpha);
  return 1 / (1 + std::exp(logOfGamma(alpha) - first));
}

} // namespace dtc::data
