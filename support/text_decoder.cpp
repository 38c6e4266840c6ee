#include "support/text_decoder.h"

#include "support/error.h"
#include "support/file.h"

#include <iconv.h>

namespace dtc {

void TextDecoder::start() {
  const bool isWide = raw_.starts_with("\xFF\xFE") || raw_.starts_with("\xFE\xFF");
  if (raw_.starts_with("\xEF\xBB\xBF"))
    raw_.erase(0, 3);
  if (isWide)
    accepts_ = Accepts::Utf8;
  if (accepts_ != Accepts::Utf8)
    return;
  iconv_t converter = iconv_open("UTF-8", isWide ? "UTF-16" : "UTF-8");
  if (reinterpret_cast<intptr_t>(converter) == -1)
    refuse("cannot decode: " + systemError());
  converter_ = {converter, iconv_close};
}

/// Stops at a character that is cut off or invalid.
std::string TextDecoder::convert() {
  if (!converter_)
    return std::exchange(raw_, {});
  std::string decoded(2 * raw_.size(), '\0');
  char *source = raw_.data(), *target = decoded.data();
  size_t sourceLeft = raw_.size(), targetLeft = decoded.size();
  iconv(converter_.get(), &source, &sourceLeft, &target, &targetLeft);
  decoded.resize(decoded.size() - targetLeft);
  raw_.erase(0, raw_.size() - sourceLeft);
  return decoded;
}

void TextDecoder::add(std::string_view bytes, std::string &text) {
  raw_ += bytes;
  if (!std::exchange(hasStarted_, true))
    start();
  for (const char c : convert()) {
    if (c == '\0' && accepts_ != Accepts::AnyBytes)
      refuse("not a text file in UTF-8: it holds a zero byte");
    if (std::exchange(afterReturn_, c == '\r') && c == '\n')
      continue;
    text += c == '\r' ? '\n' : c;
    line_ += text.back() == '\n' ? 1 : 0;
  }
  // No character is so long, so more bytes cannot complete it.
  if (raw_.size() > 4)
    finish();
}

void TextDecoder::finish() const {
  if (!raw_.empty())
    refuse("the text is not UTF-8");
}

void TextDecoder::refuse(std::string_view cause) const {
  throw InputError("{}:{}: {}; save it as UTF-8", name_, line_, cause);
}

} // namespace dtc
