#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace dtc {

/// Standard output during a run. On a terminal a progress bar stays below the lines that are
/// printed; elsewhere progress is a plain line now and then.
class Console {
public:
  explicit Console(std::optional<int> terminalColumns) : columns_(terminalColumns) {}
  Console(const Console &) = delete;
  Console &operator=(const Console &) = delete;
  ~Console();

  void print(const std::string &line);
  /// To standard error.
  void warn(const std::string &line);
  /// Whether it is time to show progress again.
  bool wantsProgress() const { return std::chrono::steady_clock::now() >= nextProgress_; }
  void showProgress(double fraction, const std::string &status);

private:
  void write(const std::string &text);

  std::optional<int> columns_;
  bool barShows_ = false;
  std::chrono::steady_clock::time_point nextProgress_;
};

} // namespace dtc
