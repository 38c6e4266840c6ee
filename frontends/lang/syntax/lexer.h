#pragma once

#include "frontends/lang/syntax/source.h"

namespace dtc::lang {

/// How deep brackets, blocks and expressions may nest.
inline constexpr size_t kMaxNesting = 200;

struct Token {
  enum class Kind : uint8_t {
    /// Keywords too.
    Name,
    Number,
    /// `text` has its escapes decoded.
    String,
    Symbol,
    /// An f-string is FormatStart, then Strings and fields, then FormatEnd. A field is FieldStart,
    /// the tokens of an expression, and FieldEnd, whose `text` is what followed them: "!r", ":.2f".
    FormatStart,
    FormatEnd,
    FieldStart,
    FieldEnd,
    Newline,
    Indent,
    Dedent,
    End,
  };

  Kind kind;
  std::string text;
  Position position;
};

/// The tokens of a file, the last of which is End.
std::vector<Token> tokenize(const SourceFile &file);

} // namespace dtc::lang
