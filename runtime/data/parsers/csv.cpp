#include "runtime/data/parsers/csv.h"

#include <algorithm>

namespace dtc::data {
namespace {

size_t skipSpaces(std::string_view text, size_t at) {
  return std::min(text.find_first_not_of(' ', at), text.size());
}

/// Reads the quoted cell at `at` and moves to its end. False if there is none.
bool takeQuoted(std::string_view text, char delimiter, size_t &at, std::string &cell) {
  if (!text.substr(at).starts_with('"'))
    return false;
  for (size_t from = at + 1, quote = 0; (quote = text.find('"', from)) != std::string_view::npos;
       from = quote + 2) {
    cell += text.substr(from, quote - from);
    if (!text.substr(quote + 1).starts_with('"')) {
      const size_t end = skipSpaces(text, quote + 1);
      if (end < text.size() && text[end] != delimiter && text[end] != '\n')
        return false;
      at = end;
      return true;
    }
    cell += '"';
  }
  return false;
}

} // namespace

CsvRow parseCsvRow(std::string_view text, char delimiter) {
  const std::string ends = {delimiter, '\n'};
  CsvRow row;
  size_t at = 0;
  while (true) {
    at = skipSpaces(text, at);
    std::string &cell = row.cells.emplace_back();
    if (!takeQuoted(text, delimiter, at, cell)) {
      const size_t end = std::min(text.find_first_of(ends, at), text.size());
      cell = text.substr(at, end - at);
      at = end;
    }
    cell.erase(cell.find_last_not_of(' ') + 1);
    cell.erase(0, skipSpaces(cell, 0));
    if (at == text.size() || text[at] == '\n')
      break;
    ++at;
  }
  row.bytes = std::min(at + 1, text.size());
  return row;
}

} // namespace dtc::data
