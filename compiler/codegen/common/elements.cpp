#include "compiler/codegen/common/elements.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::arith;

namespace dtc::codegen {
namespace {

bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

// An f16 has 13 fewer bits of fraction than an f32, and an exponent whose bias is 112 less.
constexpr int kDroppedBits = 13, kRebias = 112 << 23;
constexpr int kHalfInfinity = 0x7C00, kHalfNaN = 0x7E00, kSmallestNormalHalf = 0x400;
constexpr double kHalfUnit = 0x1p-24;

/// Drops low bits, rounding to the nearest and ties to even.
Lanes shiftRounding(Lanes bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

Lanes decodeHalf(Lanes bits) {
  Builder &b = bits.builder();
  Lanes magnitude = bits & 0x7FFF, moved = magnitude << kDroppedBits;
  Lanes tiny = (magnitude.to<SIToFPOp>(b.getF32Type()) * kHalfUnit).to<BitcastOp>(b.getI32Type());
  Lanes wide = select(magnitude < kSmallestNormalHalf, tiny,
                      select(magnitude < kHalfInfinity, moved + kRebias, moved | 0x7F800000));
  return wide | (bits & 0x8000) << 16;
}

Lanes encodeHalf(Lanes x, Lanes bits) {
  Lanes size = x.apply<math::AbsFOp>();
  Lanes tiny = (size / kHalfUnit).apply<math::RoundEvenOp>().to<FPToSIOp>(bits.elementType());
  Lanes normal = shiftRounding((bits & 0x7FFFFFFF) - kRebias, kDroppedBits);
  Lanes magnitude = select(size < kSmallestNormalHalf * kHalfUnit, tiny,
                           normal.apply<MinSIOp>(bits.number(kHalfInfinity)));
  return select(x != x, bits.number(kHalfNaN), magnitude | (bits >> 16 & 0x8000));
}

Lanes saturate(Lanes x, Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  double limit = std::ldexp(1, static_cast<int>(width) - 1);
  Lanes truncated = x.to<FPToSIOp>(type);
  Lanes above = select(x >= limit, truncated.number(llvm::maxIntN(width)), truncated);
  Lanes below = select(x <= -limit, truncated.number(llvm::minIntN(width)), truncated.number(0));
  return select(x > -limit, above, below);
}

} // namespace

Type registerTypeOf(Type type) { return isHalf(type) ? Float32Type::get(type.getContext()) : type; }

Type memoryTypeOf(Type type) {
  if (isHalf(type) || type.isInteger(1))
    return IntegerType::get(type.getContext(), isHalf(type) ? 16 : 8);
  return type;
}

Lanes decode(Lanes stored, Type type, const InstructionSet &set) {
  Builder &b = stored.builder();
  if (type.isInteger(1))
    return stored != 0;
  if (!isHalf(type))
    return stored;
  if (set.converts(type))
    return stored.to<BitcastOp>(type).to<ExtFOp>(b.getF32Type());
  Lanes bits = stored.to<ExtUIOp>(b.getI32Type());
  return (type.isF16() ? decodeHalf(bits) : bits << 16).to<BitcastOp>(b.getF32Type());
}

Lanes encode(Lanes x, Type type, const InstructionSet &set) {
  if (type.isInteger(1))
    return x.to<ExtUIOp>(memoryTypeOf(type));
  if (!isHalf(type))
    return x;
  if (set.converts(type))
    return x.to<TruncFOp>(type).to<BitcastOp>(memoryTypeOf(type));
  Lanes bits = x.to<BitcastOp>(x.builder().getI32Type());
  Lanes narrow = type.isF16() ? encodeHalf(x, bits)
                              : select(x != x, bits.number(0x7FC0), shiftRounding(bits, 16));
  return narrow.to<TruncIOp>(memoryTypeOf(type));
}

Lanes convert(Lanes x, Type type) {
  Type from = x.elementType();
  if (from == type)
    return x;
  if (type.isInteger(1))
    return x != 0;
  if (from.isInteger(1)) {
    Lanes zero = isa<FloatType>(type) ? Lanes::real(x.builder(), 0, type)
                                      : Lanes::integer(x.builder(), 0, type);
    return select(x, zero.number(1), zero);
  }
  bool widens = from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth();
  if (isa<FloatType>(type))
    return !x.isFloat() ? x.to<SIToFPOp>(type) : widens ? x.to<ExtFOp>(type) : x.to<TruncFOp>(type);
  return x.isFloat() ? saturate(x, type) : widens ? x.to<ExtSIOp>(type) : x.to<TruncIOp>(type);
}

Lanes roundTo(Type type, Lanes x, const InstructionSet &set) {
  x = convert(x, registerTypeOf(type));
  return x.elementType() == type ? x : decode(encode(x, type, set), type, set);
}

} // namespace dtc::codegen
