// Integer arithmetic, logic and bit fields.
#include "test/cuda-sim/ptx/decoder.h"

namespace cudasim::ptx {
namespace {

using U32 = uint32_t;
using U64 = uint64_t;

template <typename T>
constexpr U32 kWidth = sizeof(T) * 8;

/// The type of twice the width.
template <typename T>
using Wide = std::conditional_t<
    sizeof(T) == 2, std::conditional_t<std::is_signed_v<T>, int32_t, U32>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, U64>,
                       std::conditional_t<std::is_signed_v<T>, __int128_t, __uint128_t>>>;

template <typename Visit>
void withNumber(Decoder &d, Visit visit) {
  Type type = d.takeType();
  d.check(type.isNumericInteger());
  withInteger(d, type, visit);
}

/// For the opcodes that exist in 32 and 64 bits only.
template <typename Visit>
void withWord(Decoder &d, Visit visit) {
  Type type = d.takeType();
  d.check(type.bytes >= 4);
  withInteger(d, type, visit);
}

template <Cost cost, typename Function>
void binary(Decoder &d) {
  Type type = d.takeType();
  d.check(type.isNumericInteger());
  if (!type.packed) {
    withInteger(d, type, [&]<typename T>(T) { d.map<cost, T, T, T>(Function{}); });
    return;
  }
  d.needTarget(90);
  auto onPairs = [&]<typename T>(T) {
    d.map<Cost::Dear, U32, U32, U32>([](U32 a, U32 b) {
      return static_cast<uint16_t>(Function{}(static_cast<T>(a), static_cast<T>(b))) |
             static_cast<U32>(Function{}(static_cast<T>(a >> 16), static_cast<T>(b >> 16))) << 16;
    });
  };
  type.kind == Type::Signed ? onPairs(int16_t{}) : onPairs(uint16_t{});
}

/// The carry flag of add.cc and its kin is a predicate register of its own.
template <typename T, bool subtracts>
void emitWithCarry(Decoder &d, Slot a, const Operand &b, bool takesCarry, bool setsCarry) {
  Handler handler = [](const Instruction &instruction, Warp &warp, Mask mask) {
    const auto &slots = instruction.operands;
    Mask carries = 0;
    forLanes(mask, [&](int lane) {
      Wide<T> first = warp.read<T>(slots[1], lane), second = warp.read<T>(slots[2], lane);
      second += warp.read<bool>(slots[3], lane);
      Wide<T> result = subtracts ? first - second : first + second;
      warp.values<T>(slots[0])[lane] = result;
      carries |= static_cast<Mask>(result >> kWidth<T> != 0) << lane;
    });
    warp.writePredicate(slots[4], mask, carries);
  };
  d.emit(handler, {d.target(d.operands()[0], typeOf<T>()), a, d.source(b, typeOf<T>()),
                   takesCarry ? d.carry() : d.literal(0, typeOf<bool>()),
                   setsCarry ? d.carry() : d.temporary(typeOf<bool>())});
}

template <bool subtracts, bool takesCarry>
void addOrSubtract(Decoder &d) {
  bool setsCarry = d.take("cc");
  if (!setsCarry && !takesCarry) {
    binary<Cost::Cheap, std::conditional_t<subtracts, std::minus<>, std::plus<>>>(d);
    return;
  }
  withWord(d, [&]<typename T>(T) {
    const auto &operands = d.operands(3);
    emitWithCarry<std::make_unsigned_t<T>, subtracts>(d, d.source(operands[1], typeOf<T>()),
                                                      operands[2], takesCarry, setsCarry);
  });
}

template <bool adds, bool takesCarry, typename Result, typename T, typename Product>
void emitProduct(Decoder &d, Product product) {
  if constexpr (!adds) {
    d.map<Result, T, T>(product);
  } else if (bool setsCarry = d.take("cc"); setsCarry || takesCarry) {
    d.check(sizeof(T) >= 4 && sizeof(Result) == sizeof(T));
    const auto &operands = d.operands(4);
    Slot term = d.temporary(typeOf<Result>());
    d.emit(mapLanes<Cost::Cheap, Product, Result, T, T>,
           {term, d.source(operands[1], typeOf<T>()), d.source(operands[2], typeOf<T>())});
    emitWithCarry<std::make_unsigned_t<T>, false>(d, term, operands[3], takesCarry, setsCarry);
  } else {
    d.map<Result, T, T, Result>([](T a, T b, Result c) { return Product{}(a, b) + c; });
  }
}

template <bool adds, bool takesCarry = false>
void multiply(Decoder &d) {
  int part = d.takeOneOf({"lo", "hi", "wide"});
  withNumber(d, [&]<typename T>(T) {
    d.check(part >= 0 && (part != 2 || sizeof(T) < 8));
    if (part == 0)
      emitProduct<adds, takesCarry, T, T>(d, std::multiplies<>());
    else if (part == 1)
      emitProduct<adds, takesCarry, T, T>(
          d, [](T a, T b) { return static_cast<T>(Wide<T>{a} * b >> kWidth<T>); });
    else if constexpr (sizeof(T) < 8)
      emitProduct<adds, takesCarry, Wide<T>, T>(d, [](T a, T b) { return Wide<T>{a} * b; });
  });
}

// Division by zero gives an unspecified value, and does not trap.
constexpr auto kQuotient = []<typename T>(T a, T b) -> T {
  if (std::is_signed_v<T> && b == static_cast<T>(-1))
    return -a;
  return b == 0 ? static_cast<T>(-1) : a / b;
};
constexpr auto kRemainder = []<typename T>(T a, T b) -> T {
  return b == 0 ? static_cast<T>(-1) : a - kQuotient(a, b) * b;
};

template <typename Function>
void signedUnary(Decoder &d) {
  withNumber(d, [&]<typename T>(T) {
    if constexpr (std::is_signed_v<T>)
      d.map<T, T>(Function{});
    else
      d.check(false);
  });
}

void addDistance(Decoder &d) {
  withNumber(d, [&]<typename T>(T) {
    d.map<T, T, T, T>([](T a, T b, T c) { return c + (a < b ? b - a : a - b); });
  });
}

template <typename Function, int arguments>
void logic(Decoder &d) {
  Type type = d.takeType();
  d.check(type.kind == Type::Predicate || (type.kind == Type::Bits && type.bytes >= 2));
  const auto &operands = d.operands(arguments + 1);
  Handler handler = [](const Instruction &instruction, Warp &warp, Mask mask) {
    const auto &slots = instruction.operands;
    warp.writePredicate(slots[0], mask,
                        Function{}(warp.predicate(slots[1]), warp.predicate(slots[2])));
  };
  if (type.kind == Type::Bits)
    handler = withBits(type.bytes, []<typename T>(T) -> Handler {
      return mapLanes<Cost::Cheap, Function, T, T, T>;
    });
  d.emit(handler, {d.target(operands[0], type), d.source(operands[1], type),
                   arguments == 2 ? d.source(operands.back(), type) : d.literal(~U64{}, type)});
}

void shiftLeft(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    d.check(std::is_unsigned_v<T>);
    d.map<T, T, U32>([](T a, U32 n) -> T { return n < kWidth<T> ? a << n : 0; });
  });
}

void shiftRight(Decoder &d) {
  withInteger(d, d.takeType(), [&]<typename T>(T) {
    d.map<T, T, U32>([](T a, U32 n) -> T {
      if constexpr (std::is_signed_v<T>)
        return a >> std::min(n, kWidth<T> - 1);
      else
        return n < kWidth<T> ? a >> n : 0;
    });
  });
}

void funnelShift(Decoder &d) {
  int direction = d.takeOneOf({"l", "r"}), mode = d.takeOneOf({"wrap", "clamp"});
  d.check(direction >= 0 && mode >= 0 && d.take("b32"));
  auto emit = [&]<bool left, bool wraps>() {
    d.map<U32, U32, U32, U32>([](U32 low, U32 high, U32 n) {
      n = wraps ? n % 32 : std::min(n, 32U);
      return (U64{high} << 32 | low) >> (left ? 32 - n : n);
    });
  };
  if (direction == 0)
    mode == 0 ? emit.operator()<true, true>() : emit.operator()<true, false>();
  else
    mode == 0 ? emit.operator()<false, true>() : emit.operator()<false, false>();
}

/// The lowest `count` bits.
template <typename T>
T ones(U32 count) {
  return count >= kWidth<T> ? ~T{} : static_cast<T>((U64{1} << count) - 1);
}

void extractField(Decoder &d) {
  withWord(d, [&]<typename T>(T) {
    d.map<T, T, U32, U32>([](T a, U32 start, U32 length) -> T {
      start &= 0xFF;
      length &= 0xFF;
      T shifted = start < kWidth<T> ? a >> start : (a < 0 ? -1 : 0);
      T field = ones<T>(length), sign = field & ~ones<T>(length - 1);
      return std::is_signed_v<T> && (shifted & sign) != 0 ? shifted | ~field : shifted & field;
    });
  });
}

void insertField(Decoder &d) {
  withWord(d, [&]<typename T>(T) {
    d.map<Cost::Dear, T, T, T, U32, U32>([](T field, T base, U32 start, U32 length) -> T {
      start &= 0xFF;
      if (start >= kWidth<T>)
        return base;
      T mask = ones<T>(length & 0xFF) << start;
      return (base & ~mask) | (field << start & mask);
    });
  });
}

void permuteBytes(Decoder &d) {
  d.check(d.take("b32"));
  d.map<U32, U32, U32, U32>([](U32 a, U32 b, U32 selectors) {
    U32 result = 0;
    for (int i = 0; i < 4; ++i) {
      U32 selector = selectors >> 4 * i;
      U32 byte = ((selector & 4) != 0 ? b : a) >> 8 * (selector & 3) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
  });
}

void lookUpLogic(Decoder &d) {
  d.check(d.take("b32"));
  d.map<U32, U32, U32, U32, U32>([](U32 a, U32 b, U32 c, U32 table) {
    U32 result = 0;
    for (int row = 0; row < 8; ++row)
      if ((table >> row & 1) != 0)
        result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    return result;
  });
}

template <typename Function>
void countBits(Decoder &d) {
  withWord(d, [&]<typename T>(T) { d.map<Cost::Dear, U32, std::make_unsigned_t<T>>(Function{}); });
}

void reverseBits(Decoder &d) {
  withWord(d, [&]<typename T>(T) {
    d.map<Cost::Dear, T, T>([](T a) { return __builtin_bitreverse64(a) >> (64 - kWidth<T>); });
  });
}

void findHighestBit(Decoder &d) {
  bool givesShift = d.take("shiftamt");
  withWord(d, [&]<typename T>(T) {
    using Find = decltype([](T a) -> U32 {
      return std::bit_width(static_cast<std::make_unsigned_t<T>>(a < 0 ? ~a : a)) - 1;
    });
    if (givesShift)
      d.map<Cost::Dear, U32, T>(
          [](T a) { return Find{}(a) == ~0U ? ~0U : kWidth<T> - 1 - Find{}(a); });
    else
      d.map<Cost::Dear, U32, T>(Find{});
  });
}

} // namespace

const Rules &integerRules() {
  static const Rules kRules = {
      {"add", addOrSubtract<false, false>},
      {"addc", addOrSubtract<false, true>},
      {"sub", addOrSubtract<true, false>},
      {"subc", addOrSubtract<true, true>},
      {"mul", multiply<false>},
      {"mad", multiply<true>},
      {"madc", multiply<true, true>},
      {"div", binary<Cost::Dear, decltype(kQuotient)>},
      {"rem", binary<Cost::Dear, decltype(kRemainder)>},
      {"min", binary<Cost::Cheap, decltype([](auto a, auto b) { return a < b ? a : b; })>},
      {"max", binary<Cost::Cheap, decltype([](auto a, auto b) { return a < b ? b : a; })>},
      {"neg", signedUnary<std::negate<>>},
      {"abs", signedUnary<decltype([](auto a) { return a < 0 ? -a : a; })>},
      {"sad", addDistance},
      {"and", logic<std::bit_and<>, 2>},
      {"or", logic<std::bit_or<>, 2>},
      {"xor", logic<std::bit_xor<>, 2>},
      {"not", logic<std::bit_xor<>, 1>},
      {"lop3", lookUpLogic},
      {"shl", shiftLeft},
      {"shr", shiftRight},
      {"shf", funnelShift},
      {"bfe", extractField},
      {"bfi", insertField},
      {"prmt", permuteBytes},
      {"popc", countBits<decltype([](auto a) { return std::popcount(a); })>},
      {"clz", countBits<decltype([](auto a) { return std::countl_zero(a); })>},
      {"brev", reverseBits},
      {"bfind", findHighestBit},
  };
  return kRules;
}

} // namespace cudasim::ptx
