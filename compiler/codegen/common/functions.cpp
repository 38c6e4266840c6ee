#include "compiler/codegen/common/functions.h"

#include "dialects/graph/functions.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

/// Each 32-bit word lies in the low half of a 64-bit lane, whatever the high half holds.
Lanes philox(Lanes counter, Lanes key) {
  constexpr int64_t kWord = 0xFFFFFFFF;
  Lanes low = counter, high = counter.apply<arith::ShRUIOp>(counter.number(32));
  for (int round = 0; round < kPhiloxRounds; ++round, key = key + kPhiloxKeyStep) {
    Lanes product = (low & kWord) * kPhiloxMultiplier;
    low = product.apply<arith::ShRUIOp>(product.number(32)) ^ key ^ high;
    high = product;
  }
  return high << 32 | (low & kWord);
}

/// 1 in place of the divisors that could trap.
Lanes safeDivisor(Lanes y) { return select((y == 0) | (y == -1), y.number(1), y); }

Lanes keepNaN(Lanes x, Lanes otherwise) {
  return x.isFloat() ? select(x != x, x, otherwise) : otherwise;
}

} // namespace

Lanes applyFunction(graph::Function function, ArrayRef<Lanes> operands, const InstructionSet &set) {
  using enum graph::Function;
  Lanes x = operands.front(), y = operands.back();
  // clang-format off
  switch (function) {
  case Add: return x + y;
  case Sub: return x - y;
  case Mul: return x * y;
  case Div: return x / y;
  case Ratio: return select(y == 0, x.number(0), x / y);
  case Quot: return select(y == 0, y, select(y == -1, -x, x / safeDivisor(y)));
  case Rem: return x % (x.isFloat() ? y : safeDivisor(y));
  case Max: return keepNaN(x, select(x > y, x, y));
  case Min: return keepNaN(x, select(x < y, x, y));
  case Neg: return -x;
  case Abs: return x.isFloat() ? x.apply<math::AbsFOp>() : x.apply<math::AbsIOp>();
  case Sign: return select(x > 0, x.number(1), select(x < 0, x.number(-1), x.number(0)));
  case Floor: return x.apply<math::FloorOp>();
  case Ceil: return x.apply<math::CeilOp>();
  case Round: return x.apply<math::RoundEvenOp>();
  case Sqrt: return x.apply<math::SqrtOp>();
  case Rsqrt: return 1 / x.apply<math::SqrtOp>();
  case Logistic: return 1 / (1 + set.applyTranscendental(Exp, {-x}));
  case Pow: case Atan2: case Exp: case Expm1: case Log: case Log1p: case Tanh: case Erf: case Sin:
  case Cos: return set.applyTranscendental(function, operands);
  case And: return x & y;
  case Or: return x | y;
  case Xor: return x ^ y;
  case Not: return x ^ -1;
  case Shl: return x << (y & 63);
  case Shr: return x >> (y & 63);
  case Philox: return philox(x, y);
  case Eq: return x == y;
  case Ne: return x != y;
  case Lt: return x < y;
  case Le: return x <= y;
  case Gt: return x > y;
  case Ge: return x >= y;
  case Select: return select(x, operands[1], y);
  case Detach: return x;
  case Cast: break;
  }
  // clang-format on
  llvm_unreachable("a cast needs a type");
}

} // namespace dtc::codegen
