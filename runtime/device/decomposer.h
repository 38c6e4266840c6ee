// What a Decomposition means on every device, given a library that does the arithmetic.
#pragma once

#include "formats/plan/plan_generated.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace dtc {

/// Decomposes one matrix in host memory into the rows that the plan's schema describes.
///
/// `solve(vectors, values)` takes pointers to floats or to doubles. It replaces a column-major
/// matrix with its vectors, and returns whether it succeeded.
template <typename Solve>
class Decomposer {
public:
  /// `wide` has room for size + 1 rows.
  Decomposer(const fb::DecompositionT &kernel, double *wide, Solve solve)
      : isQr_(kernel.kind == fb::DecompositionKind::Qr), size_(kernel.size), wide_(wide),
        solve_(solve) {}

  template <typename Real>
  void operator()(const Real *matrix, Real *result) const {
    const int64_t elements = size_ * size_, answers = elements + size_;
    bool isFound = true;
    // Libraries may loop for ever on what is not finite.
    if (!isFinite(matrix, elements)) {
      std::fill_n(result, answers, std::numeric_limits<Real>::quiet_NaN());
    } else if (std::all_of(matrix, matrix + elements, [](Real x) { return x == 0; })) {
      std::fill_n(result, answers, 0);
      for (int64_t i = 0; i < size_; ++i)
        result[i * size_ + i] = 1;
    } else if (!attempt(matrix, result) || !isFinite(result, answers)) {
      isFound = attempt(matrix, wide_);
      std::transform(wide_, wide_ + answers, result,
                     [&](double x) { return isFound ? static_cast<Real>(x) : 0; });
    }
    std::fill_n(result + answers, size_, isFound);
  }

private:
  template <typename Real>
  static bool isFinite(const Real *numbers, int64_t count) {
    return std::all_of(numbers, numbers + count, [](Real x) { return std::isfinite(x); });
  }

  template <typename From, typename Real>
  bool attempt(const From *matrix, Real *vectors) const {
    // A symmetric matrix is its own transpose.
    if (!isQr_)
      std::copy_n(matrix, size_ * size_, vectors);
    for (int64_t column = 0; isQr_ && column < size_; ++column)
      for (int64_t row = 0; row < size_; ++row)
        vectors[column * size_ + row] = matrix[row * size_ + column];
    Real *values = vectors + size_ * size_;
    const bool isFound = solve_(vectors, values);
    if (isQr_)
      std::fill_n(values, size_, 0);
    return isFound;
  }

  bool isQr_;
  int64_t size_;
  double *wide_;
  Solve solve_;
};

} // namespace dtc
