#include "runtime/data/io/text_reader.h"

#include "support/error.h"
#include "support/file.h"
#include "support/file_kind.h"

#include <iconv.h>
#include <utility>

namespace dtc::data {

TextReader::TextReader(std::string path, bool anyBytes)
    : path_(std::move(path)), stream_(path_), decoder_(nullptr, iconv_close) {
  fill();
  if (const std::string_view kind = kindOfFile(raw_); !kind.empty())
    throw InputError("{}: byte 0: this is {}, not text; {}", path_, kind,
                     kind == kArchiveKind ? "unpack it" : "save it as JSON Lines");
  const bool isWide = raw_.starts_with("\xFF\xFE") || raw_.starts_with("\xFE\xFF");
  if (raw_.starts_with("\xEF\xBB\xBF"))
    raw_.erase(0, 3);
  if (anyBytes && !isWide)
    return;
  iconv_t decoder = iconv_open("UTF-8", isWide ? "UTF-16" : "UTF-8");
  if (reinterpret_cast<intptr_t>(decoder) == -1)
    throw InputError("{}:1: cannot decode: {}; save it as UTF-8", path_, systemError());
  decoder_.reset(decoder);
}

bool TextReader::fill() {
  constexpr size_t kPartBytes = 1 << 16;
  const size_t kept = raw_.size();
  raw_.resize(kept + kPartBytes);
  raw_.resize(kept + stream_.read(&raw_[kept], kPartBytes));
  return raw_.size() > kept;
}

/// Stops at a character that is cut off or invalid.
std::string TextReader::decode() {
  if (!decoder_)
    return std::exchange(raw_, {});
  std::string decoded(2 * raw_.size(), '\0');
  char *source = raw_.data(), *target = decoded.data();
  size_t sourceLeft = raw_.size(), targetLeft = decoded.size();
  iconv(decoder_.get(), &source, &sourceLeft, &target, &targetLeft);
  decoded.resize(decoded.size() - targetLeft);
  raw_.erase(0, raw_.size() - sourceLeft);
  return decoded;
}

bool TextReader::readInto(std::string &text) {
  if (!fill() && raw_.empty())
    return false;
  const size_t before = raw_.size();
  const std::string decoded = decode();
  if (raw_.size() == before)
    throw InputError("{}:{}: the text is not UTF-8; save it as UTF-8", path_, line_);
  for (const char c : decoded) {
    if (c == '\0' && decoder_)
      throw InputError("{}:{}: not UTF-8 text: it holds a zero byte", path_, line_);
    if (std::exchange(afterReturn_, c == '\r') && c == '\n')
      continue;
    text += c == '\r' ? '\n' : c;
    line_ += text.back() == '\n' ? 1 : 0;
  }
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
