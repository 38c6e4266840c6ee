// The two ways in which a command fails. Each carries the one message that the user sees.
#pragma once

#include <fmt/core.h>
#include <stdexcept>
#include <utility>

namespace dtc {

/// The user's input is wrong (exit status 2). The message reads "FILE:PLACE: cause".
class InputError : public std::runtime_error {
public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The input was good but the work failed (exit status 1): a full disk, a loss that diverged.
class RunError : public std::runtime_error {
public:
  template <typename... Args>
  explicit RunError(fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

} // namespace dtc
