#pragma once

#include "support/error.h"

#include <string>
#include <vector>

namespace dtc::lang {

class SourceFile {
public:
  SourceFile(std::string path, std::string text, bool inLibrary);

  const std::string path;
  const std::string text;
  /// Errors and op locations skip library code, to point at the user's line that called it.
  const bool inLibrary;

private:
  friend struct Position;
  std::vector<size_t> lineStarts;
};

struct Position {
  const SourceFile *file = nullptr;
  size_t offset = 0;

  /// Lines and columns count from 1, and columns count characters.
  unsigned line() const;
  unsigned column() const;
  /// "file:line:column".
  std::string str() const;
  /// "file:line:column: cause", then the source line with a caret under the place.
  std::string report(std::string_view cause) const;
  InputError error(std::string_view cause) const { return InputError("{}", report(cause)); }

  bool operator==(const Position &) const = default;
};

} // namespace dtc::lang
