// Floating-point arithmetic. Approximate opcodes give the host library's (more accurate) result.
#include "test/cuda-sim/ptx/decoder.h"

namespace cudasim::ptx {
namespace {

constexpr Type kSingle = typeOf<float>(), kDouble = typeOf<double>();

/// Repeats T once for each index of a pack.
template <typename T, size_t>
using Each = T;

/// A double holds the sum or product of 16-bit values closely enough to round only once.
template <typename Format, typename Function, size_t... I>
void emitSmall(Decoder &d, bool packed) {
  using One = decltype([](Each<uint16_t, I>... x) {
    return Format::narrow(Function{}(double{Format::widen(x)}...));
  });
  if (packed)
    d.map<Cost::Dear, uint32_t, Each<uint32_t, I>...>(
        [](Each<uint32_t, I>... x) { return One{}(x...) | uint32_t{One{}(x >> 16 ...)} << 16; });
  else
    d.map<Cost::Dear, uint16_t, Each<uint16_t, I>...>(One{});
}

template <Cost cost, size_t arguments, typename Function>
void emitFor(Decoder &d, Type type, Function function) {
  if (type == kSingle && d.take("ftz"))
    d.setFlushing();
  [&]<size_t... I>(std::index_sequence<I...>) {
    if (type == kSingle)
      d.map<cost, float, Each<float, I>...>(function);
    else if (type == kDouble)
      d.map<cost, double, Each<double, I>...>(function);
    else if (type.kind == Type::Float)
      emitSmall<Half, Function, I...>(d, type.packed);
    else
      emitSmall<BrainFloat, Function, I...>(d, type.packed);
  }(std::make_index_sequence<arguments>());
}

bool isSmall(Type type) { return type != kSingle && type != kDouble; }

/// Returns whether there was a rounding modifier.
bool applyRounding(Decoder &d, Type type) {
  std::optional<Rounding> rounding = d.takeRounding();
  if (rounding && rounding != Rounding::Nearest) {
    d.check(!isSmall(type));
    d.setRounding(*rounding);
  }
  return rounding.has_value();
}

/// Clamps the operation's result to [0, 1] if it says so.
void applySaturation(Decoder &d, Type type) {
  if (type != kSingle || !d.take("sat"))
    return;
  Slot result = d.target(d.operands()[0], type);
  d.emit(mapLanes<Cost::Cheap, Saturate, float, float>, {result, result});
}

template <typename Function>
void arithmetic(Decoder &d) {
  Type type = d.takeType();
  if (type.kind == Type::BrainFloat)
    d.needTarget(90);
  applyRounding(d, type);
  emitFor<Cost::Cheap, 2>(d, type, Function{});
  applySaturation(d, type);
}

void fusedMultiplyAdd(Decoder &d) {
  Type type = d.takeType();
  d.check(applyRounding(d, type));
  emitFor<Cost::Cheap, 3>(d, type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  applySaturation(d, type);
}

void divide(Decoder &d) {
  Type type = d.takeType();
  if (type == kSingle && d.take("approx")) {
    // This form multiplies by a reciprocal, which is zero for a divisor beyond 2^126.
    emitFor<Cost::Cheap, 2>(d, type, [](auto a, auto b) {
      return std::abs(b) > 0x1p126F ? a * (0 * std::copysign(1.0F, b)) : a / b;
    });
    return;
  }
  d.check(!isSmall(type) && ((type == kSingle && d.take("full")) || applyRounding(d, type)));
  emitFor<Cost::Cheap, 2>(d, type, std::divides<>());
}

/// rcp, sqrt and rsqrt.
template <typename Function>
void root(Decoder &d) {
  Type type = d.takeType();
  bool approximate = d.take("approx");
  d.check(!isSmall(type) && (approximate || applyRounding(d, type)));
  if (approximate && type == kDouble && d.take("ftz")) {
    // A first guess for Newton's method, from and to the high 32 bits alone.
    d.setFlushing();
    d.map<uint64_t, uint64_t>([](uint64_t bits) {
      return std::bit_cast<uint64_t>(Function{}(std::bit_cast<double>(bits >> 32 << 32))) >>
             32 << 32;
    });
    return;
  }
  emitFor<Cost::Cheap, 1>(d, type, Function{});
}

template <typename Function>
void transcendental(Decoder &d) {
  Type type = d.takeType();
  d.check(d.take("approx") && type != kDouble);
  if (type.kind == Type::BrainFloat) {
    d.needTarget(90);
    d.take("ftz");
  }
  emitFor<Cost::Dear, 1>(d, type, Function{});
}

template <bool greatest>
void extreme(Decoder &d) {
  Type type = d.takeType();
  // Of two zeros, the negative one is the lesser. Of a number and a NaN, this gives the number.
  using Choose = decltype([]<typename T>(T a, T b) {
    bool less = a < b || (a == b && std::signbit(a));
    return std::isnan(b) || (less != greatest && !std::isnan(a)) ? a : b;
  });
  if (type != kDouble && d.take("NaN"))
    emitFor<Cost::Cheap, 2>(d, type, [](auto a, auto b) {
      return std::isunordered(a, b) ? std::numeric_limits<decltype(a)>::quiet_NaN()
                                    : Choose{}(a, b);
    });
  else
    emitFor<Cost::Cheap, 2>(d, type, Choose{});
}

/// neg and abs, which the processor would not flush to zero.
template <typename Function>
void changeSign(Decoder &d) {
  Type type = d.takeType();
  if (type == kSingle && d.take("ftz"))
    d.map<float, float>([](float a) { return Function{}(flushed(a)); });
  else
    emitFor<Cost::Cheap, 1>(d, type, Function{});
}

void copySign(Decoder &d) {
  Type type = d.takeType();
  d.check(!isSmall(type));
  emitFor<Cost::Cheap, 2>(d, type, [](auto sign, auto a) { return std::copysign(a, sign); });
}

void classify(Decoder &d) {
  int property = d.takeOneOf({"finite", "infinite", "number", "notanumber"});
  Type type = d.takeType();
  d.check(property >= 0 && !isSmall(type));
  auto emit = [&]<typename T>(T) {
    if (property == 0)
      d.map<bool, T>([](T a) { return std::isfinite(a); });
    else if (property == 1)
      d.map<bool, T>([](T a) { return std::isinf(a); });
    else if (property == 2)
      d.map<bool, T>([](T a) { return !std::isnan(a); });
    else
      d.map<bool, T>([](T a) { return std::isnan(a); });
  };
  type == kSingle ? emit(float{}) : emit(double{});
}

} // namespace

const Rules &floatRules() {
  static const Rules kRules = {
      {"add", arithmetic<std::plus<>>},
      {"sub", arithmetic<std::minus<>>},
      {"mul", arithmetic<std::multiplies<>>},
      {"fma", fusedMultiplyAdd},
      {"mad", fusedMultiplyAdd},
      {"div", divide},
      {"rcp", root<decltype([](auto a) { return 1 / a; })>},
      {"sqrt", root<decltype([](auto a) { return std::sqrt(a); })>},
      {"rsqrt", root<decltype([](auto a) { return 1 / std::sqrt(a); })>},
      {"ex2", transcendental<decltype([](auto a) { return std::exp2(a); })>},
      {"lg2", transcendental<decltype([](auto a) { return std::log2(a); })>},
      {"sin", transcendental<decltype([](auto a) { return std::sin(a); })>},
      {"cos", transcendental<decltype([](auto a) { return std::cos(a); })>},
      {"tanh", transcendental<decltype([](auto a) { return std::tanh(a); })>},
      {"min", extreme<false>},
      {"max", extreme<true>},
      {"neg", changeSign<std::negate<>>},
      {"abs", changeSign<decltype([](auto a) { return std::abs(a); })>},
      {"copysign", copySign},
      {"testp", classify},
  };
  return kRules;
}

} // namespace cudasim::ptx
