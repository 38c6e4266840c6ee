// How a command ended.
#pragma once

#include <exception>
#include <string>

namespace dtc {

enum class ExitStatus : unsigned char { Done = 0, Failed = 1, BadInput = 2, Interrupted = 3 };

struct Outcome {
  ExitStatus status = ExitStatus::Done;
  /// The one message for the user; empty if there is nothing to say, or another rank says it.
  std::string error;

  static Outcome of(const std::exception &exception);
  /// Prints the message, if any, and returns the exit status.
  int report() const;
};

} // namespace dtc
