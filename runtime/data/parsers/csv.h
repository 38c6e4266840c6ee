// Rows of CSV and TSV text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dtc::data {

struct CsvRow {
  /// Without their quotes and the spaces around them.
  std::vector<std::string> cells;
  /// Of the text that the row takes, its line end included.
  size_t bytes = 0;
};

/// The row at the start of `text`, whose lines end in "\n". Quotes work as in RFC 4180. One that
/// does not enclose a whole cell is an ordinary character, as it is in files written without
/// quoting.
CsvRow parseCsvRow(std::string_view text, char delimiter);

} // namespace dtc::data
