#include "frontends/lang/syntax/lexer.h"

#include <array>
#include <cctype>
#include <utility>

namespace dtc::lang {
namespace {

using Kind = Token::Kind;

constexpr size_t kTabWidth = 8;
/// Longer symbols come before their prefixes.
constexpr std::array<std::string_view, 45> kSymbols = {
    "**=", "//=", "<<=", ">>=", "...", "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "->", "+=",
    "-=",  "*=",  "/=",  "%=",  "@=",  "&=", "|=", "^=", "+",  "-",  "*",  "/",  "%",  "@",  "&",
    "|",   "^",   "~",   "<",   ">",   "=",  ".",  ",",  ":",  "(",  ")",  "[",  "]",  "{",  "}"};

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isNameCharacter(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }
bool isQuote(char c) { return c == '"' || c == '\''; }

class Lexer {
public:
  explicit Lexer(const SourceFile &file) : file(file), text(file.text) {}

  std::vector<Token> run() {
    while (skipBlankLines()) {
      lexIndentation();
      lexLine();
    }
    for (; indents.size() > 1; indents.pop_back())
      add(Kind::Dedent, next);
    add(Kind::End, next);
    return std::move(tokens);
  }

private:
  char peek(size_t ahead = 0) const {
    return next + ahead < text.size() ? text[next + ahead] : '\0';
  }
  bool atEnd() const { return next >= text.size(); }
  bool take(std::string_view expected) {
    if (!text.substr(next).starts_with(expected))
      return false;
    next += expected.size();
    return true;
  }
  void add(Kind kind, size_t start, std::string_view spelling = {}) {
    tokens.push_back({kind, std::string(spelling), {&file, start}});
  }
  InputError error(size_t offset, std::string_view cause) const {
    return Position{&file, offset}.error(cause);
  }

  /// Skips spaces, comments and continuations, and inside brackets also line ends.
  void skipSpace() {
    while (!atEnd()) {
      if (peek() == '#')
        next = std::min(text.find('\n', next), text.size());
      else if (peek() == ' ' || peek() == '\t' || peek() == '\f' ||
               (peek() == '\n' && !brackets.empty()))
        ++next;
      else if (!take("\\\n"))
        return;
    }
  }

  /// Moves to the start of the next line that holds code; false if there is none.
  bool skipBlankLines() {
    size_t lineStart = 0;
    do {
      lineStart = next;
      skipSpace();
    } while (take("\n"));
    if (atEnd())
      return false;
    next = lineStart;
    return true;
  }

  void lexIndentation() {
    size_t width = 0;
    for (; peek() == ' ' || peek() == '\t'; ++next)
      width += peek() == ' ' ? 1 : kTabWidth - width % kTabWidth;
    if (width > indents.back()) {
      indents.push_back(width);
      add(Kind::Indent, next);
    }
    for (; width < indents.back(); indents.pop_back())
      add(Kind::Dedent, next);
    if (width != indents.back())
      throw error(next, "this line's indentation matches no enclosing block");
  }

  void lexLine() {
    size_t end = next;
    for (skipSpace(); !atEnd() && !take("\n"); skipSpace()) {
      lexToken();
      end = next;
    }
    if (!brackets.empty())
      throw unclosedBracket();
    add(Kind::Newline, end);
  }

  InputError unclosedBracket() const {
    return error(brackets.back(), fmt::format("'{}' is never closed", text[brackets.back()]));
  }

  void lexToken() {
    if (isDigit(peek()) || (peek() == '.' && isDigit(peek(1))))
      return lexNumber();
    if (isQuote(peek()) || ((peek() == 'f' || peek() == 'r') && isQuote(peek(1))))
      return lexString();
    size_t start = next;
    while (isNameCharacter(peek()))
      ++next;
    if (next == start)
      return lexSymbol();
    add(Kind::Name, start, text.substr(start, next - start));
  }

  /// Takes everything that could belong to a number; the parser judges it.
  void lexNumber() {
    size_t start = next;
    bool hexadecimal = take("0x");
    while (isNameCharacter(peek()) || peek() == '.') {
      bool exponent = !hexadecimal && (peek() == 'e' || peek() == 'E');
      next += exponent && (peek(1) == '+' || peek(1) == '-') ? 2 : 1;
    }
    add(Kind::Number, start, text.substr(start, next - start));
  }

  void lexSymbol() {
    size_t start = next;
    for (std::string_view symbol : kSymbols) {
      if (!take(symbol))
        continue;
      if (symbol.find_first_of("([{") == 0)
        openBracket(start);
      else if (symbol.find_first_of(")]}") == 0)
        closeBracket(start);
      return add(Kind::Symbol, start, symbol);
    }
    if (std::isprint(static_cast<unsigned char>(peek())))
      throw error(start, fmt::format("unexpected character '{}'", peek()));
    throw error(start, "unexpected character; only strings and comments may hold other than ASCII");
  }

  void openBracket(size_t offset) {
    if (brackets.size() == kMaxNesting)
      throw error(offset, fmt::format("brackets are nested more than {} deep", kMaxNesting));
    brackets.push_back(offset);
  }

  void closeBracket(size_t offset) {
    if (brackets.empty())
      throw error(offset, fmt::format("'{}' closes no bracket", text[offset]));
    char opener = text[brackets.back()];
    if (std::string_view("([{").find(opener) != std::string_view(")]}").find(text[offset]))
      throw error(offset, fmt::format("'{}' does not match the '{}' on line {}", text[offset],
                                      opener, Position{&file, brackets.back()}.line()));
    brackets.pop_back();
  }

  void lexString() {
    size_t start = next;
    bool formatted = take("f");
    bool raw = take("r");
    bool multiline = peek(1) == peek() && peek(2) == peek();
    std::string quote(multiline ? 3 : 1, peek());
    next += quote.size();
    if (formatted)
      add(Kind::FormatStart, start);
    std::string value;
    while (!take(quote)) {
      if (atEnd() || (peek() == '\n' && !multiline))
        throw error(start, "this string is never closed");
      if (formatted && (take("{{") || take("}}"))) {
        value += text[next - 1];
      } else if (formatted && peek() == '{') {
        add(Kind::String, start, std::exchange(value, ""));
        lexField();
      } else if (!raw && take("\\")) {
        appendEscape(value);
      } else {
        value += text[next++];
      }
    }
    add(Kind::String, start, value);
    if (formatted)
      add(Kind::FormatEnd, next);
  }

  void appendEscape(std::string &value) {
    if (take("\n"))
      return;
    size_t known = std::string_view("nt\\'\"").find(peek());
    if (known == std::string_view::npos) {
      value += '\\';
      return;
    }
    value += "\n\t\\'\""[known];
    ++next;
  }

  void lexField() {
    add(Kind::FieldStart, next);
    openBracket(next++);
    size_t depth = brackets.size();
    auto atFieldEnd = [&] {
      return brackets.size() == depth &&
             (peek() == '}' || peek() == ':' || (peek() == '!' && peek(1) != '='));
    };
    for (skipSpace(); !atEnd() && !atFieldEnd(); skipSpace())
      lexToken();
    size_t end = text.find_first_of("}\n", next);
    if (end == std::string_view::npos || text[end] != '}')
      throw unclosedBracket();
    add(Kind::FieldEnd, next, text.substr(next, end - next));
    brackets.pop_back();
    next = end + 1;
  }

  const SourceFile &file;
  std::string_view text;
  size_t next = 0;
  std::vector<Token> tokens;
  std::vector<size_t> indents = {0};
  /// The offsets of the brackets that are open.
  std::vector<size_t> brackets;
};

} // namespace

std::vector<Token> tokenize(const SourceFile &file) { return Lexer(file).run(); }

} // namespace dtc::lang
