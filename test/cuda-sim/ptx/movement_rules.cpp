// Moves, selections, comparisons and conversions.
#include "test/cuda-sim/ptx/decoder.h"

namespace cudasim::ptx {
namespace {

constexpr Type kPredicate = typeOf<bool>(), kSingle = typeOf<float>(), kDouble = typeOf<double>();

template <typename To, typename From, Cost cost = Cost::Cheap>
constexpr Handler kCast = mapLanes<cost, std::identity, To, From>;

/// Calls `visit` with a value of the C++ type of any integer.
template <typename Visit>
Handler withAnyInteger(Type type, Visit visit) {
  return withBits(type.bytes, [&]<typename T>(T) -> Handler {
    return type.kind == Type::Signed ? visit(std::make_signed_t<T>{}) : visit(T{});
  });
}

/// Emits an instruction with one argument, into a new register.
Slot then(Decoder &d, Handler handler, Type type, Slot argument, Slot second = 0) {
  Slot result = d.temporary(type);
  d.emit(handler, {result, argument, second});
  return result;
}

//===--- Moves ---===//

template <typename Whole, typename Part, bool packs>
void repack(const Instruction &instruction, Warp &warp, Mask mask) {
  constexpr size_t kParts = sizeof(Whole) / sizeof(Part);
  const auto slots = instruction.operands;
  std::array<Whole, kLanes> whole{};
  for (size_t i = 0; i < kParts; ++i) {
    std::array<Part, kLanes> part;
    for (int lane = 0; lane < kLanes; ++lane) {
      if constexpr (packs)
        whole[lane] |= Whole{warp.read<Part>(slots[i + 1], lane)} << 8 * sizeof(Part) * i;
      else
        part[lane] = warp.read<Whole>(slots[0], lane) >> 8 * sizeof(Part) * i;
    }
    if constexpr (!packs)
      warp.write(slots[i + 1], mask, part);
  }
  if constexpr (packs)
    warp.write(slots[0], mask, whole);
}

template <bool packs>
void moveParts(Decoder &d, Type type, const Operand &whole, const std::vector<Operand> &parts) {
  d.check(type.kind == Type::Bits && type.bytes >= 4 &&
          (parts.size() == 2 || (parts.size() == 4 && type.bytes == 8)));
  Type part{Type::Bits, type.bytes / static_cast<int>(parts.size())};
  std::array<Slot, 6> slots{packs ? d.target(whole, type) : d.source(whole, type)};
  for (size_t i = 0; i < parts.size(); ++i)
    slots[i + 1] = packs ? d.source(parts[i], part) : d.target(parts[i], part);
  if (type.bytes == 4)
    d.emit(repack<uint32_t, uint16_t, packs>, slots);
  else
    d.emit(part.bytes == 2 ? repack<uint64_t, uint16_t, packs> : repack<uint64_t, uint32_t, packs>,
           slots);
}

void move(Decoder &d) {
  Type type = d.takeType();
  const Operand &to = d.operands(2)[0], &from = d.operands()[1];
  d.check(type.bytes != 1);
  if (to.kind == Operand::List)
    moveParts<false>(d, type, from, to.items);
  else if (from.kind == Operand::List)
    moveParts<true>(d, type, to, from.items);
  else
    d.emit(type == kPredicate ? kCast<bool, bool> : resizeHandler(type, type.bytes),
           {d.target(to, type), d.source(from, type)});
}

void select(Decoder &d) {
  Type type = d.takeType();
  d.check(type.bytes >= 2);
  withBits(type.bytes, [&]<typename T>(T) {
    d.map<T, T, T, bool>([](T a, T b, bool first) { return first ? a : b; });
  });
}

//===--- Comparisons ---===//

/// A comparison is the set of outcomes for which it holds.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
Handler comparisonHandler(int outcomes) {
  auto handlers = []<int... Set>(std::integer_sequence<int, Set...>) {
    return std::array<Handler, sizeof...(Set)>{
        mapLanes<Cost::Cheap, decltype([](T a, T b) {
                   int outcome =
                       (a < b ? kLess : 0) | (a == b ? kEqual : 0) | (a > b ? kGreater : 0);
                   if constexpr (std::is_floating_point_v<T>)
                     outcome |= std::isunordered(a, b) ? kUnordered : 0;
                   return (outcome & Set) != 0;
                 }),
                 bool, T, T>...};
  }(std::make_integer_sequence<int, std::is_floating_point_v<T> ? 15 : 7>());
  return handlers[outcomes];
}

int takeOutcomes(Decoder &d, Type type) {
  // Each name stands at the position of its set, less one.
  int outcomes = 1 + d.takeOneOf({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ",
                                  "leu", "gtu", "neu", "geu"});
  if (outcomes == 0 && type.kind == Type::Unsigned)
    outcomes = 1 + d.takeOneOf({"lo", "eq", "ls", "hi", "ne", "hs"});
  d.check(outcomes != 0 && (type.isFloat() || outcomes < 7));
  d.check(type.kind != Type::Bits || outcomes == kEqual || outcomes == (kLess | kGreater));
  return outcomes;
}

Handler wideningHandler(Type small) {
  if (small.kind == Type::Float)
    return mapLanes<Cost::Cheap, decltype([](uint16_t a) { return Half::widen(a); }), float,
                    uint16_t>;
  return mapLanes<Cost::Cheap, decltype([](uint16_t a) { return BrainFloat::widen(a); }), float,
                  uint16_t>;
}

/// One of the two values of a packed register, as an f32.
Slot widenPart(Decoder &d, Type type, Slot packed, size_t index) {
  constexpr Type kPart = typeOf<uint16_t>();
  std::array<Slot, 6> slots{packed, d.temporary(kPart), d.temporary(kPart)};
  d.emit(repack<uint32_t, uint16_t, false>, slots);
  return then(d, wideningHandler(type), kSingle, slots[index + 1]);
}

void compare(Decoder &d) {
  Type type = d.takeType();
  int outcomes = takeOutcomes(d, type);
  const auto &operands = d.operands(3);
  Slot a = d.source(operands[1], type), b = d.source(operands[2], type);
  if (type.kind == Type::BrainFloat)
    d.needTarget(90);
  if (type.packed) {
    d.check(type.isFloat() && operands[0].items.size() == 2);
    for (size_t i = 0; i < 2; ++i)
      d.emit(comparisonHandler<float>(outcomes),
             {d.target(operands[0].items[i], kPredicate), widenPart(d, type, a, i),
              widenPart(d, type, b, i)});
    return;
  }
  Handler handler = nullptr;
  if (type.isFloat())
    handler =
        type == kDouble ? comparisonHandler<double>(outcomes) : comparisonHandler<float>(outcomes);
  else
    withInteger(d, type, [&]<typename T>(T) { handler = comparisonHandler<T>(outcomes); });
  if (type.isFloat() && type.bytes == 2) {
    a = then(d, wideningHandler(type), kSingle, a);
    b = then(d, wideningHandler(type), kSingle, b);
  } else if (type == kSingle && d.take("ftz")) {
    d.setFlushing();
  }
  d.emit(handler, {d.target(operands[0], kPredicate), a, b});
}

//===--- Conversions ---===//

template <typename T>
Handler integralHandler(Rounding rounding) {
  constexpr std::array<Handler, 4> kHandlers = {
      mapLanes<Cost::Cheap, decltype([](T a) { return std::nearbyint(a); }), T, T>,
      mapLanes<Cost::Cheap, decltype([](T a) { return std::floor(a); }), T, T>,
      mapLanes<Cost::Cheap, decltype([](T a) { return std::ceil(a); }), T, T>,
      mapLanes<Cost::Cheap, decltype([](T a) { return std::trunc(a); }), T, T>};
  return kHandlers[static_cast<int>(rounding)];
}

/// Clamps to the range. A NaN gives 0, or only the highest bit if either type has 64 bits.
template <typename To, typename From>
struct ToInteger {
  To operator()(From a) const {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(a))
      return sizeof(To) == 8 || sizeof(From) == 8 ? uint64_t{1} << (8 * sizeof(To) - 1) : 0;
    if (a >= static_cast<From>(Limits::max()))
      return Limits::max();
    return a <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(a);
  }
};

/// Rounds an f32 or f64 to a 16-bit float.
Slot narrow(Decoder &d, Slot value, Type from, Type::Kind to, Rounding rounding) {
  constexpr Type kResult = typeOf<uint16_t>();
  if (from == kSingle && to == Type::BrainFloat && rounding == Rounding::Nearest) {
    using Round = decltype([](float a) {
      auto bits = std::bit_cast<uint32_t>(a);
      return std::isnan(a) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    });
    return then(d, mapLanes<Cost::Cheap, Round, uint16_t, float>, kResult, value);
  }
  if (from == kSingle)
    value = then(d, kCast<double, float>, kDouble, value);
  auto handler = []<typename Format>(Format) -> Handler {
    using Round = decltype([](double a, int32_t how) {
      return Format::narrow(a, static_cast<Rounding>(how));
    });
    return mapLanes<Cost::Dear, Round, uint16_t, double, int32_t>;
  };
  return then(d, to == Type::Float ? handler(Half{}) : handler(BrainFloat{}), kResult, value,
              d.literal(static_cast<int>(rounding), typeOf<int32_t>()));
}

void convertPair(Decoder &d, Type to, Type from, std::optional<Rounding> rounding) {
  d.check(from == kSingle && to.isFloat() && rounding);
  const auto &operands = d.operands(3);
  Slot high = narrow(d, d.source(operands[1], from), from, to.kind, *rounding);
  Slot low = narrow(d, d.source(operands[2], from), from, to.kind, *rounding);
  d.emit(repack<uint32_t, uint16_t, true>, {d.target(operands[0], to), low, high});
}

/// The last step of a conversion from a float.
Handler fromFloatHandler(Type to, Type from) {
  auto choose = [&]<typename From>(From) {
    if (to.isFloat())
      return to == kSingle ? kCast<float, From> : kCast<double, From>;
    return withAnyInteger(to, []<typename To>(To) -> Handler {
      return mapLanes<Cost::Cheap, ToInteger<To, From>, To, From>;
    });
  };
  return from == kSingle ? choose(float{}) : choose(double{});
}

Handler fromIntegerHandler(Type to, Type from) {
  return withAnyInteger(from, [&]<typename From>(From) {
    // As vectors, unsigned conversions are tricks that hold only when rounding to nearest.
    constexpr Cost kCost = std::is_signed_v<From> ? Cost::Cheap : Cost::Dear;
    return to == kSingle ? kCast<float, From, kCost> : kCast<double, From, kCost>;
  });
}

void convert(Decoder &d) {
  Type to = d.takeType(), from = d.takeType();
  std::optional<Rounding> rounding = d.takeRounding();
  d.check((to.isFloat() || to.isNumericInteger()) && (from.isFloat() || from.isNumericInteger()) &&
          !from.packed);
  if (to.packed) {
    convertPair(d, to, from, rounding);
    return;
  }
  bool mayBeInexact = to.isFloat() && (!from.isFloat() || to.bytes < from.bytes);
  bool betweenSmallFloats = to.bytes == 2 && from.bytes == 2 && to.isFloat() && to != from;
  d.check(rounding.has_value() == mayBeInexact || betweenSmallFloats);
  if ((to.kind == Type::BrainFloat && from != kSingle) ||
      (from.kind == Type::BrainFloat && to != kSingle))
    d.needTarget(90);
  Slot value = d.narrowedSource(d.operands(2)[1], from);
  Slot result = d.widenedTarget(d.operands()[0], to);
  if (!to.isFloat() && !from.isFloat()) {
    d.emit(resizeHandler(from, to.bytes), {result, value});
    return;
  }

  int integral = from.isFloat() ? d.takeOneOf({"rni", "rmi", "rpi", "rzi"}) : -1;
  d.check(to.isFloat() ? integral < 0 || to == from : integral >= 0);
  bool flushes = (to == kSingle || from == kSingle) && d.take("ftz");
  if (from.isFloat() && from.bytes == 2) {
    value = then(d, wideningHandler(from), kSingle, value);
    from = kSingle;
  }
  if (flushes && from == kSingle)
    value =
        then(d, mapLanes<Cost::Cheap, decltype([](float a) { return flushed(a); }), float, float>,
             from, value);
  if (auto how = static_cast<Rounding>(integral); integral >= 0)
    value = then(d, from == kSingle ? integralHandler<float>(how) : integralHandler<double>(how),
                 from, value);
  if (from.isFloat() && d.take("sat") && to.isFloat())
    value = then(d,
                 from == kSingle ? mapLanes<Cost::Cheap, Saturate, float, float>
                                 : mapLanes<Cost::Cheap, Saturate, double, double>,
                 from, value);

  if (to.isFloat() && to.bytes == 2) {
    if (!from.isFloat()) {
      value = then(d, fromIntegerHandler(kDouble, from), kDouble, value);
      from = kDouble;
    }
    d.emit(kCast<uint16_t, uint16_t>,
           {result, narrow(d, value, from, to.kind, rounding.value_or(Rounding::Nearest))});
    return;
  }
  if (flushes)
    d.setFlushing();
  d.setRounding(rounding.value_or(Rounding::Nearest));
  d.emit(from.isFloat() ? fromFloatHandler(to, from) : fromIntegerHandler(to, from),
         {result, value});
}

} // namespace

Handler resizeHandler(Type from, int toBytes) {
  return withAnyInteger(from, [&]<typename From>(From) {
    return withBits(toBytes, []<typename To>(To) { return kCast<To, From>; });
  });
}

const Rules &movementRules() {
  static const Rules kRules = {
      {"mov", move}, {"selp", select}, {"setp", compare}, {"cvt", convert}};
  return kRules;
}

} // namespace cudasim::ptx
