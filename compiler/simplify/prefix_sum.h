#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The inclusive prefix sums of a vector of i32, in a few kernels. A graph.cumsum takes one for
/// each bit of the length.
inline graph::Tensor prefixSum(graph::Tensor x) {
  using namespace graph;
  constexpr int64_t kMostWidth = 32;
  Builder &b = x.builder();
  int64_t length = x.shape().front(), width = std::min(length, kMostWidth);
  int64_t runs = llvm::divideCeilSigned(length, width);
  Tensor terms = reshape(padAlong(x, 0, 0, runs * width - length), {runs, width});
  Tensor isLater = iotaAlong(b, {width, width}, 1) > iotaAlong(b, {width, width}, 0);
  Tensor spread = broadcast(terms, {runs, width, width}, {0, 2});
  Tensor sums = reduce(Reduction::Sum, select(isLater, fullLike(spread, 0), spread), {2});
  if (runs > 1) {
    Tensor totals = reshape(sliceAlong(sums, 1, width - 1, 1), {runs});
    sums = sums + reshape(prefixSum(totals) - totals, {runs, 1});
  }
  return sliceAlong(reshape(sums, {runs * width}), 0, 0, length);
}

} // namespace dtc
