#include "runtime/train/console.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

namespace dtc {

Console::~Console() { write(""); }

void Console::write(const std::string &text) {
  constexpr const char *kEraseLine = "\r\033[K";
  const bool hadFailed = std::ferror(stdout) != 0;
  std::fputs(((std::exchange(barShows_, false) ? kEraseLine : "") + text).c_str(), stdout);
  // Progress that nobody reads any more, as after a hang-up, is no loss. A full disk is.
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && !hadFailed &&
      (errno == EPIPE || errno == EIO || errno == EBADF))
    std::clearerr(stdout);
}

void Console::print(const std::string &line) { write(line + "\n"); }

void Console::warn(const std::string &line) {
  write("");
  std::fputs(("warning: " + line + "\n").c_str(), stderr);
}

void Console::showProgress(double fraction, const std::string &status) {
  using namespace std::chrono_literals;
  nextProgress_ = std::chrono::steady_clock::now() + (columns_ ? 100ms : 5s);
  if (!columns_)
    return print(status);

  // A line that filled the last column would wrap, and could no longer be erased.
  const int room = *columns_ - 1;
  const int width = std::min(room - static_cast<int>(status.size()) - 3, 30);
  std::string line = status;
  if (width >= 5) {
    const auto filled = static_cast<int>(fraction * width);
    line = "[" + std::string(filled, '#') + std::string(width - filled, '.') + "] " + status;
  }
  write(line.substr(0, room));
  barShows_ = true;
}

} // namespace dtc
