#include "dialects/graph/random.h"

#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"

#include "llvm/Support/xxhash.h"

#include <numbers>

namespace dtc::graph {
namespace {

Tensor shiftRight(Tensor x, int64_t bits) {
  return map(Function::Shr, {x, integer(x.builder(), bits)});
}

Tensor randomBits(Tensor stream, DimsRef shape) {
  return map(Function::Philox, {drawnPositions(stream.builder(), shape) + stream, keyOf(stream)});
}

/// The fraction that the low bits of `bits` spell.
Tensor fractionOf(Tensor bits) {
  Builder &b = bits.builder();
  Tensor low = map(Function::And, {bits, integer(b, (1 << kUniformBits) - 1)});
  // Going through i32 keeps the conversion in one instruction on every target.
  return convert(convert(low, b.getI32Type()), b.getF32Type()) * (1.0 / (1 << kUniformBits));
}

} // namespace

Tensor randomStream(Builder &b, llvm::StringRef key, bool dependsOnStep) {
  auto mix = [&](Tensor counter, int64_t stage) {
    return map(Function::Philox, {counter, integer(b, stage)});
  };
  Tensor stream = mix(runtimeScalar(b, "seed", b.getI64Type()), 0);
  if (dependsOnStep)
    stream = mix(stream + runtimeScalar(b, "step", b.getI64Type()), 1);
  auto hash = static_cast<int64_t>(llvm::xxh3_64bits(key));
  return mix(stream + stream.wrap(KeyOp::create(b, stream.type(), hash)), 2);
}

Tensor streamsOfSteps(Tensor stream, int64_t steps) {
  Builder &b = stream.builder();
  return map(Function::Philox, {stream + iota(b, {steps}), integer(b, 3)});
}

Tensor drawnPositions(Builder &b, DimsRef shape) {
  Tensor positions = iota(b, shape);
  positions.value().getDefiningOp<IotaOp>().setRandom(true);
  return positions;
}

Tensor keyOf(Tensor stream) { return shiftRight(stream, 32); }

Tensor uniformAt(Tensor counters, Tensor key) {
  return fractionOf(map(Function::Philox, {counters, key}));
}

double uniformAt(int64_t counter, int64_t key) {
  int64_t bits = infoOf(Function::Philox).onIntegers(counter, key);
  return static_cast<double>(bits & ((1 << kUniformBits) - 1)) / (1 << kUniformBits);
}

Tensor uniform(Tensor stream, DimsRef shape) { return fractionOf(randomBits(stream, shape)); }

// Box and Muller's transform.
Tensor normal(Tensor stream, DimsRef shape) {
  Tensor bits = randomBits(stream, shape);
  Tensor radius = map(Function::Sqrt, {map(Function::Log, {1.0 - fractionOf(bits)}) * -2.0});
  Tensor angle = fractionOf(shiftRight(bits, 32)) * (2 * std::numbers::pi);
  return radius * map(Function::Cos, {angle});
}

} // namespace dtc::graph
