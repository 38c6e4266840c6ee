#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace cudasim {

/// What the simulated hardware does not survive: it leaves the context with a sticky error.
struct Fault : std::runtime_error {
  enum Kind { IllegalAddress, MisalignedAddress, IllegalInstruction, Trap, Timeout };

  template <typename... Args>
  Fault(Kind kind, fmt::format_string<Args...> format, Args &&...args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), kind(kind) {}

  Kind kind;
};

/// Ends a call with one of its library's statuses. A cause is given for misuse, and is printed.
template <typename Status>
struct Refusal {
  Status status;
  std::string cause;
};

template <typename Status, typename... Args>
[[noreturn]] void refuse(Status status, fmt::format_string<Args...> format, Args &&...args) {
  throw Refusal<Status>{status, fmt::format(format, std::forward<Args>(args)...)};
}

template <typename Status, typename... Args>
void require(bool condition, Status status, fmt::format_string<Args...> format, Args &&...args) {
  if (!condition)
    refuse(status, format, std::forward<Args>(args)...);
}

inline void complain(std::string_view place, std::string_view cause) {
  if (!cause.empty())
    fmt::print(stderr, "cuda-sim: {}: {}\n", place, cause);
}

} // namespace cudasim
