#pragma once

#include "runtime/data/io/unpacker.h"
#include "support/text_decoder.h"

namespace dtc::data {

/// Reads a text file of any size in parts, through a TextDecoder. The file may be compressed.
class TextReader {
public:
  /// With `anyBytes`, a file without the mark of UTF-16 need not be valid UTF-8.
  explicit TextReader(const std::string &path, bool anyBytes = false);

  /// Appends the next part to `text`. False at the end of the file.
  bool readInto(std::string &text);

private:
  void fill();

  Unpacker stream_;
  TextDecoder decoder_;
  /// The next bytes to decode.
  std::string part_;
};

/// All the lines of a small file, without their ends.
std::vector<std::string> readLines(const std::string &path);

} // namespace dtc::data
