#include "frontends/lang/syntax/source.h"

#include <algorithm>

namespace dtc::lang {
namespace {

/// How much of a very long line an error shows on each side of its place.
constexpr size_t kContext = 120;

bool startsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

} // namespace

SourceFile::SourceFile(std::string path, std::string text, bool inLibrary)
    : path(std::move(path)), text(std::move(text)), inLibrary(inLibrary), lineStarts{0} {
  for (size_t i = 0; i < this->text.size(); ++i)
    if (this->text[i] == '\n')
      lineStarts.push_back(i + 1);
}

unsigned Position::line() const {
  return std::ranges::upper_bound(file->lineStarts, offset) - file->lineStarts.begin();
}

unsigned Position::column() const {
  size_t start = file->lineStarts[line() - 1];
  std::string_view before = std::string_view(file->text).substr(start, offset - start);
  return 1 + std::ranges::count_if(before, startsCharacter);
}

std::string Position::str() const { return fmt::format("{}:{}:{}", file->path, line(), column()); }

std::string Position::report(std::string_view cause) const {
  const std::string &text = file->text;
  size_t start = std::max(file->lineStarts[line() - 1], offset - std::min(offset, kContext));
  size_t end = std::min({text.find_first_of("\r\n", offset), text.size(), offset + kContext});
  std::string shown = text.substr(start, end - start);
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' '; }, ' ');
  size_t caret = std::ranges::count_if(shown.substr(0, offset - start), startsCharacter);
  return fmt::format("{}: {}\n  {}\n  {}^", str(), cause, shown, std::string(caret, ' '));
}

} // namespace dtc::lang
