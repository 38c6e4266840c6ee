#include "runtime/data/io/text_reader.h"

#include "support/error.h"
#include "support/file_kind.h"

namespace dtc::data {

TextReader::TextReader(const std::string &path, bool anyBytes)
    : stream_(path),
      decoder_(path, anyBytes ? TextDecoder::Accepts::AnyBytes : TextDecoder::Accepts::Utf8) {
  fill();
  if (const std::string_view kind = kindOfFile(part_); !kind.empty())
    throw InputError("{}: byte 0: this is {}, not text; {}", path, kind,
                     kind == kArchiveKind ? "unpack it" : "save it as JSON Lines");
}

void TextReader::fill() {
  constexpr int64_t kPartBytes = 1 << 16;
  part_.resize(kPartBytes);
  part_.resize(stream_.read(part_.data(), kPartBytes));
}

bool TextReader::readInto(std::string &text) {
  if (part_.empty()) {
    decoder_.finish();
    return false;
  }
  decoder_.add(part_, text);
  fill();
  return true;
}

std::vector<std::string> readLines(const std::string &path) {
  std::string text;
  for (TextReader reader(path, /*anyBytes=*/true); reader.readInto(text);)
    ;
  std::vector<std::string> lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    lines.push_back(text.substr(start, end - start));
  }
  return lines;
}

} // namespace dtc::data
