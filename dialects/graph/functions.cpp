#include "dialects/graph/functions.h"

#include "llvm/ADT/APSInt.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace dtc::graph {
namespace {

using enum Function;
using Operands = ArrayRef<Tensor>;

/// Word 0 of the counter and of the result is the low half. Only the key's low half counts.
int64_t philox(int64_t counter, int64_t wideKey) {
  auto low = static_cast<uint32_t>(counter), high = static_cast<uint32_t>(counter >> 32);
  auto key = static_cast<uint32_t>(wideKey);
  for (int round = 0; round < kPhiloxRounds; ++round, key += kPhiloxKeyStep) {
    uint64_t product = uint64_t{kPhiloxMultiplier} * low;
    low = static_cast<uint32_t>(product >> 32) ^ key ^ high;
    high = static_cast<uint32_t>(product);
  }
  return static_cast<int64_t>(uint64_t{high} << 32 | low);
}

Tensor where(Tensor condition, Tensor x) { return select(condition, x, fullLike(x, 0)); }
Tensor unless(Tensor condition, Tensor x) { return select(condition, fullLike(x, 0), x); }
Tensor isZero(Tensor x) { return equal(x, fullLike(x, 0)); }

Tensor vjpOfExtremum(Tensor loses, Operands x, Tensor g) {
  return unless(loses, select(equal(x[0], x[1]), g * 0.5, g));
}

Tensor vjpOfPow(unsigned i, Operands x, Tensor y, Tensor g) {
  if (i == 0)
    return unless(isZero(x[1]), g * x[1] * map(Pow, {x[0], x[1] - 1}));
  return unless(isZero(x[0]), g * y * map(Log, {x[0]}));
}

#define REALS(expression) [](double a, double b) -> double { return expression; }
#define INTEGERS(expression) [](int64_t a, int64_t b) -> int64_t { return expression; }
#define BOTH(expression) REALS(expression), INTEGERS(expression)
// Integers wrap around.
#define WRAPPING(expression)                                                                       \
  REALS(expression), [](int64_t first, int64_t second) {                                           \
    [[maybe_unused]] uint64_t a = first, b = second;                                               \
    return static_cast<int64_t>(expression);                                                       \
  }
#define FLOAT(expression) Signature::Float, REALS(expression), nullptr
#define GRADIENT(expression) [](unsigned i, Operands x, Tensor y, Tensor g) { return expression; }

// In the order of Function.
// clang-format off
const FunctionInfo kFunctions[] = {
  {Add, 2, Signature::Numeric, WRAPPING(a + b), GRADIENT(g), Linearity::AllTogether},
  {Sub, 2, Signature::Numeric, WRAPPING(a - b), GRADIENT(i ? -g : g), Linearity::AllTogether},
  {Mul, 2, Signature::Numeric, WRAPPING(a * b), GRADIENT(g * x[1 - i]), Linearity::EachAlone},
  {Div, 2, FLOAT(a / b), GRADIENT(i ? -(g / x[1] * y) : g / x[1]), Linearity::First},
  // A mean over nothing is 0.
  {Ratio, 2, FLOAT(b == 0 ? 0 : a / b), GRADIENT(map(Ratio, {i ? -(g * y) : g, x[1]}))},
  // Both round towards zero, and neither traps.
  {Quot, 2, Signature::Integer, nullptr,
   INTEGERS(b == 0 ? 0 : b == -1 ? static_cast<int64_t>(-static_cast<uint64_t>(a)) : a / b)},
  {Rem, 2, Signature::Numeric, REALS(std::fmod(a, b)), INTEGERS(b == 0 || b == -1 ? 0 : a % b),
   GRADIENT(i ? -(g * map(Round, {(x[0] - y) / x[1]})) : g)},
  // Both pass NaN on.
  {Max, 2, Signature::Any, BOTH(a > b || std::isnan(a) ? a : b),
   GRADIENT(vjpOfExtremum(x[i] < x[1 - i], x, g))},
  {Min, 2, Signature::Any, BOTH(a < b || std::isnan(a) ? a : b),
   GRADIENT(vjpOfExtremum(x[i] > x[1 - i], x, g))},
  {Pow, 2, FLOAT(std::pow(a, b)), vjpOfPow},
  {Atan2, 2, FLOAT(std::atan2(a, b)), GRADIENT(g * (i ? -x[0] : x[1]) / (x[0] * x[0] + x[1] * x[1]))},

  {Neg, 1, Signature::Numeric, WRAPPING(-a), GRADIENT(-g), Linearity::First},
  {Abs, 1, Signature::Numeric, BOTH(std::abs(a)), GRADIENT(g * map(Sign, x))},
  {Sign, 1, Signature::Numeric, BOTH((a > 0) - (a < 0)), GRADIENT(fullLike(g, 0))},
  {Floor, 1, FLOAT(std::floor(a)), GRADIENT(fullLike(g, 0))},
  {Ceil, 1, FLOAT(std::ceil(a)), GRADIENT(fullLike(g, 0))},
  // Halves go to the even neighbour.
  {Round, 1, FLOAT(std::nearbyint(a)), GRADIENT(fullLike(g, 0))},

  {Exp, 1, FLOAT(std::exp(a)), GRADIENT(g * y)},
  {Expm1, 1, FLOAT(std::expm1(a)), GRADIENT(g * (y + 1))},
  {Log, 1, FLOAT(std::log(a)), GRADIENT(g / x[0])},
  {Log1p, 1, FLOAT(std::log1p(a)), GRADIENT(g / (x[0] + 1))},
  {Sqrt, 1, FLOAT(std::sqrt(a)), GRADIENT(g / (y * 2))},
  {Rsqrt, 1, FLOAT(1 / std::sqrt(a)), GRADIENT(g * (y * y * y * -0.5))},
  {Tanh, 1, FLOAT(std::tanh(a)), GRADIENT(g * (1 - y * y))},
  {Logistic, 1, FLOAT(1 / (1 + std::exp(-a))), GRADIENT(g * (y * (1 - y)))},
  {Erf, 1, FLOAT(std::erf(a)), GRADIENT(g * (map(Exp, {-(x[0] * x[0])}) * (2 * std::numbers::inv_sqrtpi)))},
  {Sin, 1, FLOAT(std::sin(a)), GRADIENT(g * map(Cos, x))},
  {Cos, 1, FLOAT(std::cos(a)), GRADIENT(-(g * map(Sin, x)))},

  {And, 2, Signature::Bitwise, nullptr, INTEGERS(a & b)},
  {Or, 2, Signature::Bitwise, nullptr, INTEGERS(a | b)},
  {Xor, 2, Signature::Bitwise, nullptr, INTEGERS(a ^ b)},
  {Not, 1, Signature::Bitwise, nullptr, INTEGERS(~a)},
  // The count is taken modulo 64, and a right shift keeps the sign.
  {Shl, 2, Signature::I64, nullptr, INTEGERS(a << (b & 63))},
  {Shr, 2, Signature::I64, nullptr, INTEGERS(a >> (b & 63))},
  {Philox, 2, Signature::I64, nullptr, philox},

  {Eq, 2, Signature::Comparison, BOTH(a == b)},
  {Ne, 2, Signature::Comparison, BOTH(a != b)},
  {Lt, 2, Signature::Comparison, BOTH(a < b)},
  {Le, 2, Signature::Comparison, BOTH(a <= b)},
  {Gt, 2, Signature::Comparison, BOTH(a > b)},
  {Ge, 2, Signature::Comparison, BOTH(a >= b)},
  {Select, 3, Signature::Select, nullptr, nullptr, GRADIENT(i == 1 ? where(x[0], g) : unless(x[0], g))},
  // To bool it tests against zero; floats become integers towards zero, saturating, NaN as 0.
  {Cast, 1, Signature::Cast, BOTH(a), GRADIENT(convert(g, x[0].elementType()))},
  // The identity, without a gradient.
  {Detach, 1, Signature::Any, BOTH(a)},
};
// clang-format on
static_assert(std::size(kFunctions) == getMaxEnumValForFunction() + 1);

Number wrapTo(Type type, int64_t value) {
  unsigned width = type.getIntOrFloatBitWidth();
  return Number::ofInteger(width == 1 ? value & 1 : llvm::SignExtend64(value, width));
}

Number convertNumber(Number x, Type from, Type to) {
  bool fromFloat = isa<FloatType>(from);
  if (isa<FloatType>(to))
    return Number::ofReal(fromFloat ? x.real : static_cast<double>(x.integer));
  if (to.isInteger(1))
    return Number::ofInteger(fromFloat ? x.real != 0 : x.integer != 0);
  if (!fromFloat)
    return wrapTo(to, x.integer);
  llvm::APSInt saturated(to.getIntOrFloatBitWidth(), /*isUnsigned=*/false);
  bool exact = false;
  APFloat(x.real).convertToInteger(saturated, APFloat::rmTowardZero, &exact);
  return Number::ofInteger(saturated.getSExtValue());
}

} // namespace

ArrayRef<FunctionInfo> allFunctions() { return kFunctions; }

const FunctionInfo &infoOf(Function function) {
  const FunctionInfo &info = kFunctions[static_cast<size_t>(function)];
  assert(info.function == function && "the table is out of order");
  return info;
}

bool accepts(Signature signature, Type elementType) {
  bool isFloat = isa<FloatType>(elementType), isBool = elementType.isInteger(1);
  switch (signature) {
  case Signature::Float:
    return isFloat;
  case Signature::Numeric:
    return !isBool;
  case Signature::Integer:
    return !isFloat && !isBool;
  case Signature::Bitwise:
    return !isFloat;
  case Signature::I64:
    return elementType.isInteger(64);
  default:
    return true;
  }
}

bool needsExactOperands(Function function) {
  return llvm::is_contained({Sin, Cos, Rem, Floor, Ceil, Round}, function);
}

Number apply(Function function, ArrayRef<Number> operands, Type operandType, Type resultType) {
  if (function == Select)
    return operands[operands[0].integer ? 1 : 2];
  if (function == Cast)
    return convertNumber(operands[0], operandType, resultType);
  const FunctionInfo &info = infoOf(function);
  if (isa<FloatType>(operandType))
    return Number::of(info.onReals(operands.front().real, operands.back().real), resultType);
  return wrapTo(resultType, info.onIntegers(operands.front().integer, operands.back().integer));
}

Function combinerOf(Reduction reduction) {
  constexpr std::array kCombiners = {Add, Max, Min, Mul};
  return kCombiners[static_cast<size_t>(reduction)];
}

} // namespace dtc::graph
