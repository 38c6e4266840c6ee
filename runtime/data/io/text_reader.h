#pragma once

#include "runtime/data/io/unpacker.h"

namespace dtc::data {

/// Reads a text file of any size in parts, as UTF-8 with "\n" for every kind of line end. The file
/// may be compressed, and is UTF-8 unless its byte-order mark says UTF-16.
class TextReader {
public:
  /// With `anyBytes`, a file without the mark of UTF-16 need not be valid UTF-8.
  explicit TextReader(std::string path, bool anyBytes = false);

  /// Appends the next part to `text`. False at the end of the file.
  bool readInto(std::string &text);

private:
  bool fill();
  std::string decode();

  std::string path_;
  Unpacker stream_;
  /// Null if bytes pass as they are.
  std::unique_ptr<void, int (*)(void *)> decoder_;
  /// Read, and not yet decoded.
  std::string raw_;
  int64_t line_ = 1;
  bool afterReturn_ = false;
};

/// All the lines of a small file, without their ends.
std::vector<std::string> readLines(const std::string &path);

} // namespace dtc::data
