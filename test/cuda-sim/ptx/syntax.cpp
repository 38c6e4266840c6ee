#include "test/cuda-sim/ptx/syntax.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <map>

namespace cudasim::ptx {

std::optional<Type> Type::named(std::string_view name) {
  static const std::map<std::string_view, Type> kTypes = {{"pred", {Predicate, 0}},
                                                          {"b8", {Bits, 1}},
                                                          {"b16", {Bits, 2}},
                                                          {"b32", {Bits, 4}},
                                                          {"b64", {Bits, 8}},
                                                          {"u8", {Unsigned, 1}},
                                                          {"u16", {Unsigned, 2}},
                                                          {"u32", {Unsigned, 4}},
                                                          {"u64", {Unsigned, 8}},
                                                          {"s8", {Signed, 1}},
                                                          {"s16", {Signed, 2}},
                                                          {"s32", {Signed, 4}},
                                                          {"s64", {Signed, 8}},
                                                          {"f16", {Float, 2}},
                                                          {"f32", {Float, 4}},
                                                          {"f64", {Float, 8}},
                                                          {"bf16", {BrainFloat, 2}},
                                                          {"f16x2", {Float, 4, true}},
                                                          {"bf16x2", {BrainFloat, 4, true}},
                                                          {"u16x2", {Unsigned, 4, true}},
                                                          {"s16x2", {Signed, 4, true}}};
  auto found = kTypes.find(name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Space> spaceNamed(std::string_view name) {
  static const std::map<std::string_view, Space> kSpaces = {
      {"reg", Space::Register},         {"global", Space::Global},
      {"const", Space::Constant},       {"shared", Space::Shared},
      {"shared::cta", Space::Shared},   {"local", Space::Local},
      {"param", Space::Parameter},      {"param::entry", Space::Parameter},
      {"param::func", Space::Parameter}};
  auto found = kSpaces.find(name);
  return found == kSpaces.end() ? std::nullopt : std::optional(found->second);
}

namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isWordCharacter(char c) {
  return isDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

/// Tokens are words (which take in their dots), quoted strings and single characters.
class Parser {
public:
  explicit Parser(std::string_view text) : rest(text) { advance(); }

  Module module() {
    Module result;
    header(result);
    while (!token.empty()) {
      if (accept(".file")) {
        skipLine();
        continue;
      }
      bool external = accept(".extern");
      if (!external && !accept(".visible"))
        accept(".weak");
      if (token == ".entry" || token == ".func") {
        function(result, external);
      } else {
        result.variables.push_back(variable());
        result.variables.back().external = external;
        expect(";");
      }
    }
    return result;
  }

private:
  void skipBlanks() {
    while (!rest.empty()) {
      size_t length = 1;
      if (rest.starts_with("//"))
        length = rest.find('\n');
      else if (rest.starts_with("/*"))
        length = std::min(rest.find("*/"), rest.size()) + 2;
      else if (!std::strchr(" \t\r\n", rest[0]))
        return;
      line += static_cast<int>(std::ranges::count(rest.substr(0, length), '\n'));
      rest.remove_prefix(std::min(length, rest.size()));
    }
  }

  std::string_view advance() {
    std::string_view previous = token;
    previousLine = line;
    skipBlanks();
    size_t length = 0;
    while (length < rest.size()) {
      if (rest.substr(length).starts_with("::"))
        length += 2;
      else if (isWordCharacter(rest[length]))
        ++length;
      else
        break;
    }
    if (rest.starts_with('"'))
      length = std::min(rest.find('"', 1), rest.size()) + 1;
    token = rest.substr(0, std::max<size_t>(length, 1));
    rest.remove_prefix(token.size());
    return previous;
  }

  void skipLine() {
    for (int start = previousLine; line == start && !token.empty();)
      advance();
  }

  bool accept(std::string_view text) {
    if (token != text)
      return false;
    advance();
    return true;
  }

  [[noreturn]] void expected(std::string_view what) const {
    throw InvalidPtx(line, "expected {}, but found '{}'", what, token);
  }

  void expect(std::string_view text) {
    if (!accept(text))
      expected(fmt::format("'{}'", text));
  }

  std::string name() {
    if (token.empty() || !isWordCharacter(token[0]) || isDigit(token[0]) || token[0] == '.')
      expected("a name");
    return std::string(advance());
  }

  uint64_t digits(std::string_view text, int base) const {
    uint64_t value = 0;
    auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || end != text.end())
      expected("a number");
    return value;
  }

  Operand literal() {
    bool negative = accept("-");
    Operand result{.kind = Operand::Integer};
    std::string_view text = token, prefix = token.substr(0, 2);
    if (text.ends_with('U'))
      text.remove_suffix(1);
    if ((prefix == "0f" || prefix == "0F") && text.size() == 10 && !negative)
      result = {.kind = Operand::Single, .bits = digits(text.substr(2), 16)};
    else if ((prefix == "0d" || prefix == "0D") && text.size() == 18 && !negative)
      result = {.kind = Operand::Double, .bits = digits(text.substr(2), 16)};
    else if (prefix == "0x" || prefix == "0X")
      result.bits = digits(text.substr(2), 16);
    else
      result.bits = digits(text, text.starts_with('0') ? 8 : 10);
    if (negative)
      result.bits = -result.bits;
    advance();
    return result;
  }

  int64_t integer() {
    Operand value = literal();
    if (value.kind != Operand::Integer)
      expected("an integer");
    return static_cast<int64_t>(value.bits);
  }

  void header(Module &result) {
    expect(".version");
    if (token.size() != 3 || token[1] != '.')
      expected("a version");
    result.version = digits(token.substr(0, 1), 10) * 10 + digits(token.substr(2), 10);
    advance();
    expect(".target");
    if (!token.starts_with("sm_"))
      expected("a target");
    std::string_view number = token.substr(3);
    if (number.ends_with('a') || number.ends_with('f')) {
      result.targetSuffix = number.back();
      number.remove_suffix(1);
    }
    result.target = digits(number, 10);
    advance();
    expect(".address_size");
    expect("64");
  }

  std::string_view directive() const { return token.starts_with('.') ? token.substr(1) : ""; }

  /// Up to and including the type.
  Variable variableHead() {
    Variable result{.line = line};
    std::optional<Space> space = spaceNamed(directive());
    if (!space)
      expected("a declaration");
    advance();
    result.space = *space;
    int64_t alignment = accept(".align") ? integer() : 1;
    std::optional<Type> type = Type::named(directive());
    if (!type || !std::has_single_bit(static_cast<uint64_t>(alignment)))
      expected("a type");
    advance();
    result.type = *type;
    result.alignment = std::max<int64_t>(alignment, type->bytes);
    // These describe what a kernel's parameter points to; each access is checked anyway.
    if (accept(".ptr")) {
      if (spaceNamed(directive()))
        advance();
      if (accept(".align"))
        integer();
    }
    return result;
  }

  Variable variableTail(Variable result) {
    result.name = name();
    result.bytes = result.type.bytes;
    if (accept("<")) {
      result.family = integer();
      expect(">");
    }
    while (accept("[")) {
      result.bytes *= token == "]" ? 0 : integer();
      expect("]");
    }
    if (!accept("="))
      return result;
    bool braced = accept("{");
    do {
      auto bytes = std::bit_cast<std::array<std::byte, 8>>(literal().bits);
      result.contents.insert(result.contents.end(), bytes.begin(),
                             bytes.begin() + result.type.bytes);
    } while (braced && accept(","));
    if (braced)
      expect("}");
    if (std::ssize(result.contents) > result.bytes)
      throw InvalidPtx(result.line, "too many values for {}", result.name);
    return result;
  }

  Variable variable() { return variableTail(variableHead()); }

  std::vector<Variable> parameters() {
    std::vector<Variable> result;
    if (!accept("(") || accept(")"))
      return result;
    do
      result.push_back(variable());
    while (accept(","));
    expect(")");
    return result;
  }

  Dimensions dimensions() {
    Dimensions result{1, 1, 1};
    size_t count = 0;
    do
      result[count++] = integer();
    while (count < result.size() && accept(","));
    return result;
  }

  void function(Module &module, bool external) {
    Function result{.line = line};
    result.isEntry = advance() == ".entry";
    if (!result.isEntry)
      result.results = parameters();
    result.name = name();
    if (external)
      throw InvalidPtx(result.line, "unresolved external function {}", result.name);
    result.parameters = parameters();
    while (token.starts_with('.')) {
      if (accept(".maxntid"))
        result.maxThreads = dimensions();
      else if (accept(".reqntid"))
        result.requiredThreads = dimensions();
      else if (accept(".minnctapersm") || accept(".maxnreg"))
        integer();
      else
        expect(".noreturn");
    }
    if (accept(";"))
      return;
    expect("{");
    result.body = block();
    module.functions.push_back(std::move(result));
  }

  Operand list(std::string_view closing) {
    Operand result{.kind = Operand::List};
    while (!accept(closing)) {
      if (!result.items.empty())
        expect(",");
      result.items.push_back(operand());
    }
    return result;
  }

  bool atLiteral() const { return token == "-" || (!token.empty() && isDigit(token[0])); }

  Operand operand() {
    if (accept("{"))
      return list("}");
    if (accept("("))
      return list(")");
    if (atLiteral())
      return literal();
    Operand result;
    if (accept("[")) {
      result.kind = Operand::Address;
      if (!atLiteral())
        result.name = name();
      if (result.name.empty() || accept("+"))
        result.bits = integer();
      expect("]");
      return result;
    }
    result.negated = accept("!");
    result.name = name();
    if (accept("|"))
      return {.kind = Operand::List, .items = {result, {.name = name()}}};
    return result;
  }

  /// After its opening brace.
  Block block() {
    Block result;
    while (!accept("}")) {
      if (accept("{")) {
        result.statements.emplace_back(block());
      } else if (accept(".loc") || accept(".pragma")) {
        skipLine();
      } else if (token.starts_with('.')) {
        Variable head = variableHead();
        do
          result.statements.emplace_back(variableTail(head));
        while (accept(","));
        expect(";");
      } else {
        labelOrOperation(result);
      }
    }
    return result;
  }

  void labelOrOperation(Block &block) {
    Operation operation{.line = line};
    if (accept("@"))
      operation.guard = operand();
    operation.opcode = name();
    if (!operation.guard && accept(":")) {
      Label label{operation.opcode, operation.line};
      if (accept(".branchtargets"))
        for (const Operand &target : list(";").items)
          label.targets.push_back(target.name);
      block.statements.emplace_back(std::move(label));
    } else {
      operation.operands = list(";").items;
      block.statements.emplace_back(std::move(operation));
    }
  }

  std::string_view rest, token;
  int line = 1, previousLine = 1;
};

} // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

} // namespace cudasim::ptx
