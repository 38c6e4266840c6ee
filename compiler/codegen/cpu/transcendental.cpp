#include "compiler/codegen/cpu/transcendental.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/common/library_call.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

using graph::Function;
using std::numbers::ln2;
using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// libm's names are those of the functions.
Lanes callLibm(Function function, ArrayRef<Lanes> operands) {
  return callLibrary(stringifyFunction(function), operands);
}

/// Leaves the rare lanes that `usual` is wrong for to libm.
Lanes patch(Lanes usual, Lanes isUsual, Function function, ArrayRef<Lanes> operands) {
  Lanes isRare = isUsual ^ 1;
  Lanes any = foldLanes(isRare, isRare.number(0), [](Lanes x, Lanes y) { return x | y; });
  return computeIf(
      any, [&] { return select(isUsual, usual, callLibm(function, operands)); }, usual);
}

/// The sum of coefficient(i) * x^i for i below `terms`.
Lanes series(Lanes x, int terms, function_ref<double(int)> coefficient) {
  Lanes sum = x.number(coefficient(terms - 1));
  for (int i = terms - 2; i >= 0; --i)
    sum = sum.apply<math::FmaOp>(x, x.number(coefficient(i)));
  return sum;
}

double inverseFactorial(int n) { return 1 / std::tgamma(n + 1); }

/// x = quarters * pi/2 + r, found in f64, where Taylor's series converge fast for r.
Lanes sineOrCosine(Function function, Lanes x) {
  Builder &b = x.builder();
  constexpr double kLargestUsual = 1e6;
  Lanes wide = convert(x, b.getF64Type());
  Lanes quarters = (wide * (2 / pi)).apply<math::RoundEvenOp>();
  Lanes r = convert(wide - quarters * (pi / 2), x.elementType()), minusSquare = -(r * r);
  Lanes sine = r * series(minusSquare, 5, [](int i) { return inverseFactorial(2 * i + 1); });
  Lanes cosine = series(minusSquare, 6, [](int i) { return inverseFactorial(2 * i); });
  Lanes isUsual = x.apply<math::AbsFOp>() < kLargestUsual;
  Lanes quadrant = quarters.to<arith::FPToSIOp>(b.getI32Type()) + int{function == Function::Cos};
  Lanes unsignedResult = select((quadrant & 1) == 0, sine, cosine);
  return patch(select((quadrant & 2) == 0, unsignedResult, -unsignedResult), isUsual, function, x);
}

/// exp(y * log(x)) in f64, whose spare bits absorb the error that the product magnifies.
Lanes power(Lanes x, Lanes y) {
  Builder &b = x.builder();
  constexpr int kFractionBits = 23, kRootHalfBits = 0x3F3504F3;
  Type f64 = b.getF64Type();
  // x = m * 2^e with m within a factor sqrt(2) of 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
  Lanes bits = x.to<arith::BitcastOp>(b.getI32Type());
  Lanes e = (bits - kRootHalfBits) >> kFractionBits;
  Lanes m = convert((bits - (e << kFractionBits)).to<arith::BitcastOp>(b.getF32Type()), f64);
  Lanes s = (m - 1) / (m + 1);
  Lanes log2 = convert(e, f64) + s * series(s * s, 7, [](int i) { return 2 / ln2 / (2 * i + 1); });

  Lanes exponent = convert(y, f64) * log2, whole = exponent.apply<math::RoundEvenOp>();
  Lanes fraction = convert(series((exponent - whole) * ln2, 9, inverseFactorial), b.getF32Type());
  Lanes scaled = fraction.to<arith::BitcastOp>(b.getI32Type()) +
                 (whole.to<arith::FPToSIOp>(b.getI32Type()) << kFractionBits);
  Lanes isUsual = (x >= std::numeric_limits<float>::min()) & (x < kInfinity) &
                  (exponent.apply<math::AbsFOp>() < 125);
  return patch(scaled.to<arith::BitcastOp>(b.getF32Type()), isUsual, Function::Pow, {x, y});
}

/// Folds the angle into [-pi/8, pi/8], where Taylor's series converges fast.
Lanes angle(Lanes y, Lanes x) {
  Lanes height = y.apply<math::AbsFOp>(), width = x.apply<math::AbsFOp>(), isSteep = height > width;
  Lanes least = select(isSteep, width, height), greatest = select(isSteep, height, width);
  Lanes isWide = least > greatest * std::tan(pi / 8);
  Lanes t = select(isWide, least - greatest, least) / select(isWide, least + greatest, greatest);
  Lanes result = t * series(-(t * t), 9, [](int i) { return 1.0 / (2 * i + 1); });
  result = select(isWide, result + pi / 4, result);
  result = select(isSteep, pi / 2 - result, result);
  result = select(x < 0, pi - result, result).apply<math::CopySignOp>(y);
  return patch(result, (greatest > 0) & (height + width < kInfinity), Function::Atan2, {y, x});
}

} // namespace

// The ops of the math dialect become MLIR's polynomial approximations.
Lanes applyTranscendental(Function function, ArrayRef<Lanes> operands) {
  Lanes x = operands.front();
  if (x.elementType().isF64())
    return callLibm(function, operands);
  switch (function) {
  case Function::Exp:
    return x.apply<math::ExpOp>();
  case Function::Expm1:
    return x.apply<math::ExpM1Op>();
  case Function::Log:
    return x.apply<math::LogOp>();
  case Function::Log1p:
    return x.apply<math::Log1pOp>();
  case Function::Tanh:
    return x.apply<math::TanhOp>();
  case Function::Erf:
    return x.apply<math::ErfOp>();
  case Function::Sin:
  case Function::Cos:
    return sineOrCosine(function, x);
  case Function::Pow:
    return power(x, operands.back());
  case Function::Atan2:
    return angle(x, operands.back());
  default:
    llvm_unreachable("not transcendental");
  }
}

} // namespace dtc::codegen::cpu
