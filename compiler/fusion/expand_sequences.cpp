// Running sums and sorts as a logarithmic number of steps that each treat all elements alike.
#include "compiler/fusion/expansions.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

Tensor both(Tensor x, Tensor y) { return map(Function::And, {x, y}); }
Tensor either(Tensor x, Tensor y) { return map(Function::Or, {x, y}); }

/// NaN is above every number.
Tensor isBelow(Tensor x, Tensor y) {
  return x.isFloat() ? both(equal(x, x), map(Function::Not, {map(Function::Ge, {x, y})})) : x < y;
}

} // namespace

// After the step with distance d, each element is the sum of the last 2d.
Tensor expand(CumsumOp op, Builder &b) {
  Tensor sums(b, op.getInput());
  int64_t dim = op.getDim(), length = sums.shape()[dim];
  for (int64_t distance = 1; distance < length; distance *= 2)
    sums =
        materialize(sums + padAlong(sliceAlong(sums, dim, 0, length - distance), dim, distance, 0));
  return sums;
}

// A bitonic network in which the lesser of every pair goes left, so that partners past the end can
// be left out. Ties go by the original index.
Tensor expand(ArgsortOp op, Builder &b) {
  Tensor keys(b, op.getInput());
  int64_t last = keys.rank() - 1, length = keys.shape().back();
  Tensor place = iotaAlong(b, keys.shape(), last), order = place;
  auto exchange = [&](int64_t bits) {
    Tensor partner = map(Function::Xor, {place, integer(b, bits)});
    partner = select(partner < integer(b, length), partner, place);
    Tensor otherKeys = gather(keys, partner, last), otherOrder = gather(order, partner, last);
    auto [low, high] = op.getDescending() ? std::pair(otherKeys, keys) : std::pair(keys, otherKeys);
    Tensor comesFirst = either(isBelow(low, high),
                               both(map(Function::Not, {isBelow(high, low)}), order < otherOrder));
    Tensor stays = equal(comesFirst, place < partner);
    keys = materialize(select(stays, keys, otherKeys));
    order = materialize(select(stays, order, otherOrder));
  };
  for (int64_t sorted = 1; sorted < length; sorted *= 2) {
    exchange(2 * sorted - 1);
    for (int64_t distance = sorted / 2; distance > 0; distance /= 2)
      exchange(distance);
  }
  return order;
}

} // namespace dtc::fusion
