#include "frontends/lang/syntax/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

namespace dtc::lang {

using ast::Expr;
using Kind = Token::Kind;
using enum ast::Operator;

namespace {

const std::vector<std::string_view> kKeywords = {
    "and", "as",   "assert", "break",  "continue", "def",  "elif",   "else",
    "for", "from", "if",     "import", "in",       "is",   "lambda", "not",
    "or",  "pass", "return", "while",  "None",     "True", "False"};
/// Python's other keywords, which deserve a better message than "expected an expression".
const std::vector<std::string_view> kAbsentKeywords = {"async",  "await",   "class",  "del",
                                                       "except", "finally", "global", "nonlocal",
                                                       "raise",  "try",     "with",   "yield"};

/// From the loosest binding to the tightest.
const std::vector<std::vector<ast::Operator>> kBinaryLevels = {
    {BitOr},         {BitXor},
    {BitAnd},        {ShiftLeft, ShiftRight},
    {Add, Subtract}, {Multiply, Divide, FloorDivide, Modulo, Matmul}};

bool isIdentifier(const Token &token) {
  return token.kind == Kind::Name && !std::ranges::count(kKeywords, token.text) &&
         !std::ranges::count(kAbsentKeywords, token.text);
}

std::string describe(const Token &token) {
  switch (token.kind) {
  case Kind::Name:
  case Kind::Number:
  case Kind::Symbol:
    return "'" + token.text + "'";
  case Kind::String:
  case Kind::FormatStart:
    return "a string";
  case Kind::FormatEnd:
  case Kind::FieldStart:
  case Kind::FieldEnd:
    return "the end of the f-string's field";
  case Kind::Newline:
    return "the end of the line";
  case Kind::Indent:
    return "an indented line";
  case Kind::Dedent:
    return "the end of the block";
  case Kind::End:
    break;
  }
  return "the end of the file";
}

} // namespace

std::string_view ast::spellingOf(Operator op) {
  constexpr std::array kSpellings = {"+",  "-",  "*",      "/",  "//",     "%",  "**", "@",  "&",
                                     "|",  "^",  "<<",     ">>", "==",     "!=", "<",  "<=", ">",
                                     ">=", "in", "not in", "is", "is not", "-",  "+",  "~",  "not"};
  static_assert(kSpellings.size() == static_cast<size_t>(Not) + 1);
  return kSpellings[static_cast<size_t>(op)];
}

ExpressionParser::Nesting::Nesting(ExpressionParser &parser) : depth(parser.depth) {
  if (++depth > kMaxNesting)
    throw parser.peek().position.error(
        fmt::format("code is nested more than {} deep", kMaxNesting));
}

const Token &ExpressionParser::peek(size_t ahead) const {
  return tokens[std::min(next + ahead, tokens.size() - 1)];
}

const Token &ExpressionParser::advance() {
  const Token &token = peek();
  ++next;
  return token;
}

bool ExpressionParser::at(std::string_view spelling, size_t ahead) const {
  const Token &token = peek(ahead);
  return (token.kind == Kind::Name || token.kind == Kind::Symbol) && token.text == spelling;
}

bool ExpressionParser::take(Kind kind) { return at(kind) && ++next; }

bool ExpressionParser::take(std::string_view spelling) { return at(spelling) && ++next; }

void ExpressionParser::expect(std::string_view spelling) {
  if (!take(spelling))
    throw expected(fmt::format("'{}'", spelling));
}

std::string ExpressionParser::expectName() {
  if (!isIdentifier(peek()))
    throw expected("a name");
  return advance().text;
}

InputError ExpressionParser::expected(std::string_view what) const {
  if (at(Kind::Name) && std::ranges::count(kAbsentKeywords, peek().text))
    return peek().position.error(
        fmt::format("Python's '{}' is not part of the model language{}", peek().text,
                    at("class") ? "; write 'module Name(arguments):'" : ""));
  return peek().position.error(fmt::format("expected {}, but found {}", what, describe(peek())));
}

bool ExpressionParser::atExpression() const {
  constexpr std::array kStarters = {"(",   "[",   "{",      "-",    "+",    "~",    "*",
                                    "...", "not", "lambda", "None", "True", "False"};
  return isIdentifier(peek()) || at(Kind::Number) || at(Kind::String) || at(Kind::FormatStart) ||
         std::ranges::any_of(kStarters, [&](const char *starter) { return at(starter); });
}

std::optional<ast::Operator>
ExpressionParser::takeOperator(std::span<const ast::Operator> operators) {
  for (ast::Operator op : operators)
    if (take(spellingOf(op)))
      return op;
  return std::nullopt;
}

std::optional<ast::Operator> ExpressionParser::takeAugmentedOperator() {
  for (ast::Operator op : {Add, Subtract, Multiply, Divide, FloorDivide, Modulo, Power, Matmul,
                           BitAnd, BitOr, BitXor, ShiftLeft, ShiftRight})
    if (take(std::string(spellingOf(op)) + "="))
      return op;
  return std::nullopt;
}

std::optional<ast::Operator> ExpressionParser::takeComparison() {
  if (take("is"))
    return take("not") ? IsNot : Is;
  if (at("not") && at("in", 1)) {
    next += 2;
    return NotIn;
  }
  return takeOperator(std::array{Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual, In});
}

void ExpressionParser::checkTarget(const Expr &target) {
  if (target.as<ast::Name>() || target.as<ast::Attribute>() || target.as<ast::Subscript>())
    return;
  const auto *sequence = target.as<ast::Sequence>();
  if (!sequence)
    throw target.position.error("cannot assign to this expression");
  bool sawStar = false;
  for (const Expr *item : sequence->items) {
    const auto *starred = item->as<ast::Starred>();
    if (starred && std::exchange(sawStar, true))
      throw item->position.error("only one target may have a '*'");
    checkTarget(starred ? *starred->value : *item);
  }
}

const Expr *ExpressionParser::parseStarredOr(Rule item) {
  Position position = peek().position;
  return take("*") ? add(ast::Starred{(this->*item)()}, position) : (this->*item)();
}

const Expr *ExpressionParser::parseTuple(Rule item) {
  Position position = peek().position;
  std::vector<const Expr *> items = {parseStarredOr(item)};
  if (!at(","))
    return items.front();
  while (take(",") && (atExpression() || (item == &ExpressionParser::parseIndex && at(":"))))
    items.push_back(parseStarredOr(item));
  return add(ast::Sequence{std::move(items), /*isTuple=*/true}, position);
}

const Expr *ExpressionParser::parseExpressionList() {
  return parseTuple(&ExpressionParser::parseExpression);
}

const Expr *ExpressionParser::parseLoopTarget() {
  const Expr *target = parseTuple(&ExpressionParser::parsePostfix);
  checkTarget(*target);
  return target;
}

const Expr *ExpressionParser::parseExpression() {
  Nesting nesting(*this);
  if (at("lambda"))
    return parseLambda();
  const Expr *value = parseOr();
  Position position = peek().position;
  if (!take("if"))
    return value;
  const Expr *condition = parseOr();
  expect("else");
  return add(ast::Conditional{condition, value, parseExpression()}, position);
}

std::vector<ast::Parameter> ExpressionParser::parseParameters(std::string_view closer) {
  using enum ast::Parameter::Kind;
  constexpr size_t kMaxParameters = 255;
  std::vector<ast::Parameter> parameters;
  bool afterStar = false;
  bool afterDefault = false;
  while (!at(closer)) {
    Position position = peek().position;
    ast::Parameter parameter{.kind = afterStar ? KeywordOnly : Plain};
    if (take("**")) {
      parameter.kind = KeywordRest;
    } else if (!afterStar && take("*")) {
      afterStar = true;
      if (take(","))
        continue;
      parameter.kind = Rest;
    }
    parameter.name = expectName();
    if (std::ranges::count(parameters, parameter.name, &ast::Parameter::name))
      throw position.error(fmt::format("there are two parameters named '{}'", parameter.name));
    if (parameters.size() == kMaxParameters)
      throw position.error(fmt::format("there are more than {} parameters", kMaxParameters));
    if (closer != ":" && take(":"))
      parseExpression(); // An annotation is for the reader.
    if ((parameter.kind == Plain || parameter.kind == KeywordOnly) && take("="))
      parameter.defaultValue = parseExpression();
    if (parameter.kind == Plain && std::exchange(afterDefault, parameter.defaultValue) &&
        !parameter.defaultValue)
      throw position.error("a parameter without a default follows one with a default");
    parameters.push_back(std::move(parameter));
    if (!take(",") || parameters.back().kind == KeywordRest)
      break;
  }
  expect(closer);
  return parameters;
}

const Expr *ExpressionParser::parseLambda() {
  ast::Definition lambda{.name = "lambda", .position = advance().position};
  lambda.parameters = parseParameters(":");
  lambda.body = {addStatement(ast::Return{parseExpression()}, lambda.position)};
  const ast::Definition *definition = &tree.definitions.emplace_back(std::move(lambda));
  return add(definition, definition->position);
}

const Expr *ExpressionParser::parseOr() {
  const Expr *left = parseAnd();
  for (Position position = peek().position; take("or"); position = peek().position)
    left = add(ast::Logical{/*isAnd=*/false, left, parseAnd()}, position);
  return left;
}

const Expr *ExpressionParser::parseAnd() {
  const Expr *left = parseNot();
  for (Position position = peek().position; take("and"); position = peek().position)
    left = add(ast::Logical{/*isAnd=*/true, left, parseNot()}, position);
  return left;
}

const Expr *ExpressionParser::parseNot() {
  Position position = peek().position;
  if (!take("not"))
    return parseComparison();
  Nesting nesting(*this);
  return add(ast::Unary{Not, parseNot()}, position);
}

const Expr *ExpressionParser::parseComparison() {
  ast::Comparison comparison{parseBinary(0)};
  Position position = peek().position;
  while (std::optional<ast::Operator> op = takeComparison())
    comparison.rest.emplace_back(*op, parseBinary(0));
  return comparison.rest.empty() ? comparison.first : add(std::move(comparison), position);
}

const Expr *ExpressionParser::parseBinary(size_t level) {
  if (level == kBinaryLevels.size())
    return parseUnary();
  const Expr *left = parseBinary(level + 1);
  while (true) {
    Position position = peek().position;
    std::optional<ast::Operator> op = takeOperator(kBinaryLevels[level]);
    if (!op)
      return left;
    left = add(ast::Binary{*op, left, parseBinary(level + 1)}, position);
  }
}

const Expr *ExpressionParser::parseUnary() {
  Position position = peek().position;
  if (std::optional<ast::Operator> op = takeOperator(std::array{Negate, Plus, Invert})) {
    Nesting nesting(*this);
    return add(ast::Unary{*op, parseUnary()}, position);
  }
  const Expr *base = parsePostfix();
  position = peek().position;
  if (!take("**"))
    return base;
  Nesting nesting(*this);
  return add(ast::Binary{Power, base, parseUnary()}, position);
}

const Expr *ExpressionParser::parsePostfix() {
  const Expr *value = parseAtom();
  while (true) {
    Position position = peek().position;
    if (take("(")) {
      value = parseCall(value);
    } else if (take("[")) {
      value = add(ast::Subscript{value, parseTuple(&ExpressionParser::parseIndex)}, position);
      expect("]");
    } else if (take(".")) {
      position = peek().position;
      value = add(ast::Attribute{value, expectName()}, position);
    } else {
      return value;
    }
  }
}

const Expr *ExpressionParser::parseCall(const Expr *callee) {
  ast::Call call{callee};
  while (!at(")")) {
    if (take("**")) {
      call.keywords.emplace_back("", parseExpression());
    } else if (at(Kind::Name) && at("=", 1)) {
      std::string name = expectName();
      advance();
      call.keywords.emplace_back(std::move(name), parseExpression());
    } else {
      if (!call.keywords.empty() && atExpression())
        throw peek().position.error("a positional argument follows a keyword argument");
      const Expr *value = parseStarredOr(&ExpressionParser::parseExpression);
      call.positional.push_back(at("for") ? parseComprehension(nullptr, value) : value);
    }
    if (!take(","))
      break;
  }
  if (!take(")"))
    throw expected("',' or ')'");
  return add(std::move(call), callee->position);
}

const Expr *ExpressionParser::parseIndex() {
  Position position = peek().position;
  ast::Slice slice{at(":") ? nullptr : parseExpression()};
  if (!take(":"))
    return slice.start;
  if (atExpression())
    slice.stop = parseExpression();
  if (take(":") && atExpression())
    slice.step = parseExpression();
  return add(slice, position);
}

const Expr *ExpressionParser::parseAtom() {
  Position position = peek().position;
  if (isIdentifier(peek()))
    return add(ast::Name{advance().text}, position);
  if (at(Kind::Number))
    return parseNumber();
  if (at(Kind::String) || at(Kind::FormatStart))
    return parseString();
  if (at("True") || at("False"))
    return add(ast::Literal{advance().text == "True"}, position);
  if (take("None"))
    return add(ast::Literal{ast::None{}}, position);
  if (take("..."))
    return add(ast::Literal{ast::Ellipsis{}}, position);
  if (take("("))
    return parseSequence(")", position);
  if (take("["))
    return parseSequence("]", position);
  if (take("{"))
    return parseDict(position);
  throw expected("an expression");
}

const Expr *ExpressionParser::parseNumber() {
  const Token &token = advance();
  std::string digits = token.text;
  std::erase(digits, '_');
  const char *end = digits.data() + digits.size();
  ast::Literal literal;
  std::from_chars_result result{};
  if (digits.starts_with("0x"))
    result = std::from_chars(digits.data() + 2, end, literal.value.emplace<int64_t>(), 16);
  else if (digits.find_first_of(".eE") == std::string::npos)
    result = std::from_chars(digits.data(), end, literal.value.emplace<int64_t>());
  else
    result = std::from_chars(digits.data(), end, literal.value.emplace<double>());
  if (result.ec == std::errc::result_out_of_range)
    throw token.position.error("this number does not fit in 64 bits");
  if (result.ec != std::errc() || result.ptr != end)
    throw token.position.error(fmt::format("'{}' is not a number", token.text));
  return add(literal, token.position);
}

const Expr *ExpressionParser::parseString() {
  Position position = peek().position;
  ast::String string;
  while (at(Kind::String) || take(Kind::FormatStart)) {
    ast::String::Part part{advance().text};
    if (take(Kind::FieldStart)) {
      part.field = parseExpressionList();
      if (!at(Kind::FieldEnd))
        throw expected("'}'");
      part.format = advance().text;
    }
    string.parts.push_back(std::move(part));
    take(Kind::FormatEnd);
  }
  return add(std::move(string), position);
}

const Expr *ExpressionParser::parseSequence(std::string_view closer, Position position) {
  ast::Sequence sequence{.isTuple = closer == ")"};
  while (!at(closer)) {
    const Expr *item = parseStarredOr(&ExpressionParser::parseExpression);
    if (sequence.items.empty() && (at("for") || (sequence.isTuple && at(")")))) {
      item = at("for") ? parseComprehension(nullptr, item) : item;
      expect(closer);
      return item;
    }
    sequence.items.push_back(item);
    if (!take(","))
      break;
  }
  if (!take(closer))
    throw expected(fmt::format("',' or '{}'", closer));
  return add(std::move(sequence), position);
}

const Expr *ExpressionParser::parseDict(Position position) {
  ast::Dict dict;
  while (!at("}")) {
    const Expr *key = nullptr;
    if (!take("**")) {
      key = parseExpression();
      expect(":");
    }
    const Expr *value = parseExpression();
    if (key && dict.entries.empty() && at("for")) {
      const Expr *comprehension = parseComprehension(key, value);
      expect("}");
      return comprehension;
    }
    dict.entries.emplace_back(key, value);
    if (!take(","))
      break;
  }
  if (!take("}"))
    throw expected("',' or '}'");
  return add(std::move(dict), position);
}

const Expr *ExpressionParser::parseComprehension(const Expr *key, const Expr *element) {
  Position position = peek().position;
  ast::Comprehension comprehension{key, element};
  while (at("for") || at("if")) {
    if (comprehension.clauses.size() == kMaxNesting)
      throw position.error(fmt::format("code is nested more than {} deep", kMaxNesting));
    const Expr *target = nullptr;
    if (advance().text == "for") {
      Nesting nesting(*this);
      target = parseLoopTarget();
      expect("in");
    }
    Nesting nesting(*this);
    comprehension.clauses.push_back({target, parseOr()});
  }
  return add(std::move(comprehension), position);
}

} // namespace dtc::lang
