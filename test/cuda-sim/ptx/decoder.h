// Turns operations into instructions. Each opcode has a rule, which takes the modifiers that it
// knows and binds the operands; a modifier or operand that is left over is an error.
#pragma once

#include "test/cuda-sim/ptx/small_floats.h"
#include "test/cuda-sim/ptx/warp.h"

#include <deque>
#include <unordered_map>

namespace cudasim::ptx {

/// The type of an operand that a handler sees as a T.
template <typename T>
constexpr Type typeOf() {
  if constexpr (std::is_same_v<T, bool>)
    return {Type::Predicate, 0};
  else
    return {std::is_floating_point_v<T> ? Type::Float : Type::Bits, sizeof(T)};
}

/// Sets operand 0 to operand 1, truncated or extended as `from` says.
Handler resizeHandler(Type from, int toBytes);

/// The meanings of the modifiers .sat and .ftz.
struct Saturate {
  template <typename T>
  T operator()(T a) const {
    return a > 0 ? std::min<T>(a, 1) : 0;
  }
};
inline float flushed(float a) { return std::abs(a) < 0x1p-126F ? std::copysign(0.0F, a) : a; }

class Decoder {
public:
  Decoder(const Module &module, const std::map<std::string, uint64_t> &addresses);
  Kernel decode(const Function &entry) &&;

  template <typename... Args>
  [[noreturn]] void fail(fmt::format_string<Args...> format, Args &&...args) const {
    throw InvalidPtx(operation->line, "{}: {}", operation->opcode,
                     fmt::format(format, std::forward<Args>(args)...));
  }
  void check(bool known) const {
    if (!known)
      fail("unknown form");
  }
  void needTarget(int target) const;

  //===--- Modifiers ---===//

  bool take(std::string_view modifier);
  /// The position in `choices` of the modifier that it took, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  /// The first type that is left.
  Type takeType();
  Space takeSpace();
  std::optional<Rounding> takeRounding();
  /// Make the instructions that follow round so, or flush subnormal numbers to zero.
  void setRounding(Rounding rounding);
  void setFlushing();

  //===--- Operands ---===//

  const std::vector<Operand> &operands() const { return operation->operands; }
  const std::vector<Operand> &operands(size_t count) const;
  Slot source(const Operand &operand, Type type);
  Slot target(const Operand &operand, Type type);
  /// For ld, st and cvt, whose registers may be wider than their type.
  Slot narrowedSource(const Operand &operand, Type type);
  Slot widenedTarget(const Operand &operand, Type type);
  Slot temporary(Type type);
  Slot literal(uint64_t bits, Type type);
  int newAccess() { return kernel.accessCount++; }
  Slot carry() const { return carrySlot; }

  struct Address {
    Slot base;
    int64_t offset;
    Space space;
  };
  Address address(const Operand &operand, Space space);

  //===--- Instructions ---===//

  Instruction &emit(Handler handler, std::array<Slot, 6> slots = {});

  /// For an operation whose operands are a result, then the arguments of `Function`.
  template <Cost cost, typename Result, typename... Arguments, typename Function>
  void map(Function /*function*/) {
    bindAndEmit(mapLanes<cost, Function, Result, Arguments...>,
                {typeOf<Result>(), typeOf<Arguments>()...});
  }
  template <typename Result, typename... Arguments, typename Function>
  void map(Function function) {
    map<Cost::Cheap, Result, Arguments...>(function);
  }

  void branch();
  void indexedBranch();
  void call();
  void leave();
  void barrier();

private:
  struct Symbol {
    Space space;
    Type type;
    /// A register's slot or a variable's address; of a register, 0 until it is first used.
    uint64_t place = 0;
    int64_t family = 0;
  };
  using Scope = std::unordered_map<std::string, Symbol>;

  /// A function whose code is being emitted. Every call is inlined.
  struct Frame {
    const Function *function;
    std::deque<Scope> scopes;
    std::map<std::string, int64_t> labels;
    std::map<std::string, const std::vector<std::string> *> jumpTargets;
    std::vector<std::pair<size_t, std::string>> branches;
  };

  void emitFunction(const Function &function, Scope arguments);
  void emitBlock(const Block &block);
  void emitOperation(const Operation &next);
  void bindAndEmit(Handler handler, std::initializer_list<Type> types);
  Symbol allocate(const Variable &variable);
  Symbol *find(const std::string &name);
  Symbol &lookUp(const std::string &name);
  Slot slotOf(const Operand &operand, Type type);
  std::optional<Slot> specialRegister(const std::string &name);
  std::optional<Type> widerRegister(const Operand &operand, Type type);

  const Module &module;
  const std::map<std::string, uint64_t> &addresses;
  Kernel kernel;
  Scope globals;
  Slot carrySlot = 0;
  bool usesDynamicShared = false;
  std::deque<Frame> frames;
  std::map<std::pair<uint64_t, int>, Slot> literals;

  const Operation *operation = nullptr;
  std::vector<std::string_view> modifiers;
  /// The guard, line and mode that the current operation's instructions share.
  Instruction pattern;
  std::vector<Instruction> epilogue;
};

using Rules = std::unordered_map<std::string_view, void (*)(Decoder &)>;

/// Arithmetic that integers and floats share has a rule in each table; its type chooses.
const Rules &integerRules();
const Rules &floatRules();
const Rules &movementRules();
const Rules &memoryRules();
const Rules &warpRules();

/// Calls `visit` with a value of the C++ type of an integer of 16 bits or more.
template <typename Visit>
void withInteger(Decoder &decoder, Type type, Visit visit) {
  decoder.check(!type.isFloat() && !type.packed && type.bytes >= 2);
  bool isSigned = type.kind == Type::Signed;
  if (type.bytes == 2)
    isSigned ? visit(int16_t{}) : visit(uint16_t{});
  else if (type.bytes == 4)
    isSigned ? visit(int32_t{}) : visit(uint32_t{});
  else
    isSigned ? visit(int64_t{}) : visit(uint64_t{});
}

/// Calls `visit` with an unsigned value of that size.
template <typename Visit>
auto withBits(int bytes, Visit visit) {
  if (bytes == 1)
    return visit(uint8_t{});
  if (bytes == 2)
    return visit(uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

} // namespace cudasim::ptx
