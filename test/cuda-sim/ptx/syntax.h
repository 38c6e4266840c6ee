// The text of a PTX module as a tree. What the instructions mean is the decoder's business.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace cudasim::ptx {

/// PTX that is wrong, or that the simulator does not know.
struct InvalidPtx : std::runtime_error {
  template <typename... Args>
  InvalidPtx(int line, fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(
            fmt::format("line {}: {}", line, fmt::format(format, std::forward<Args>(args)...))) {}
};

struct Type {
  enum Kind { Bits, Unsigned, Signed, Float, BrainFloat, Predicate };

  /// From a name without its dot, such as "f16x2".
  static std::optional<Type> named(std::string_view name);

  bool isFloat() const { return kind == Float || kind == BrainFloat; }
  bool isNumericInteger() const { return kind == Unsigned || kind == Signed; }
  bool operator==(const Type &) const = default;

  Kind kind = Bits;
  /// Of the whole value; 0 for a predicate.
  int bytes = 0;
  /// Two 16-bit values in 32 bits.
  bool packed = false;
};

enum class Space { Generic, Register, Global, Constant, Shared, Local, Parameter };

std::optional<Space> spaceNamed(std::string_view name);

struct Operand {
  enum Kind { Name, Integer, Single, Double, Address, List };

  Kind kind = Name;
  /// Also the base of an address, if it has one.
  std::string name;
  /// A literal's bits, or an address's offset.
  uint64_t bits = 0;
  bool negated = false;
  /// Of `{a, b}`, `(a, b)` or `a|b`.
  std::vector<Operand> items;
};

struct Variable {
  Space space = Space::Register;
  Type type;
  std::string name;
  int64_t bytes = 0;
  int64_t alignment = 1;
  /// The N of `%r<N>`.
  int64_t family = 0;
  bool external = false;
  std::vector<std::byte> contents;
  int line = 0;
};

struct Operation {
  std::optional<Operand> guard;
  /// With its modifiers, as in "add.rn.f32".
  std::string opcode;
  std::vector<Operand> operands;
  int line = 0;
};

struct Label {
  std::string name;
  int line = 0;
  /// The labels of a `.branchtargets` list.
  std::vector<std::string> targets;
};

struct Block {
  std::vector<std::variant<Variable, Operation, Label, Block>> statements;
};

using Dimensions = std::array<uint32_t, 3>;

struct Function {
  std::string name;
  bool isEntry = false;
  std::vector<Variable> results, parameters;
  std::optional<Dimensions> maxThreads, requiredThreads;
  Block body;
  int line = 0;
};

struct Module {
  /// 80 for PTX ISA 8.0.
  int version = 0;
  /// 90 for sm_90 and sm_90a.
  int target = 0;
  /// The letter after the target's number, or 0.
  char targetSuffix = 0;
  std::vector<Variable> variables;
  std::vector<Function> functions;
};

Module parse(std::string_view text);

} // namespace cudasim::ptx
