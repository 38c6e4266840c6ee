#include "dialects/graph/window.h"

#include <numeric>

namespace dtc::graph {

bool Window::fits() const {
  if (!llvm::all_equal({outer.size(), inner.size(), starts.size(), steps.size()}))
    return false;
  for (auto [size, length, start, step] : llvm::zip_equal(outer, inner, starts, steps)) {
    if (length < 1 || step == 0 || start < 0 || start >= size)
      return false;
    if (length - 1 > (step > 0 ? (size - 1 - start) / step : -(start / step)))
      return false;
  }
  return true;
}

bool Window::isWhole() const {
  return outer == inner && llvm::all_of(starts, [](int64_t start) { return start == 0; });
}

Dims Window::outerIndex(DimsRef innerIndex) const {
  Dims index;
  for (auto [i, start, step] : llvm::zip_equal(innerIndex, starts, steps))
    index.push_back(start + i * step);
  return index;
}

// A dimension that is cut can still be split, by a part that repeats between the cuts.
llvm::SmallVector<Factor, 4> Window::factors() const {
  llvm::SmallVector<Factor, 4> factors = elementwiseFactors(outer, 2);
  for (auto [factor, length, start, step] : llvm::zip_equal(factors, inner, starts, steps))
    factor.splittableSize =
        step == 1 ? std::gcd(factor.splittableSize, std::gcd(start, length)) : 1;
  return factors;
}

Dims localStarts(DimsRef starts, const Shard &shard) {
  Dims local(starts);
  local[shard.part->dim] = starts[shard.part->dim] / shard.part->size * shard.localSize;
  return local;
}

} // namespace dtc::graph
