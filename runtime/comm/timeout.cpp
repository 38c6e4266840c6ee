#include "runtime/comm/timeout.h"

#include "support/error.h"

#include <charconv>
#include <cstring>

namespace dtc {

Seconds peerTimeout() {
  const char *text = std::getenv("DTC_TIMEOUT");
  if (!text || *text == '\0')
    return std::chrono::minutes(30);
  const char *end = text + std::strlen(text);
  int seconds = 0;
  if (std::from_chars(text, end, seconds).ptr != end || seconds < 1)
    throw InputError("DTC_TIMEOUT: expected a whole number of seconds from 1, but found '{}'",
                     text);
  return Seconds(seconds);
}

} // namespace dtc
