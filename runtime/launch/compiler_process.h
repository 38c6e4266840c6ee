// Runs `dtc compile` as a process of its own. So dtc-run and libdtc need no LLVM, which would clash
// with any other in a user's program, and is missing on a cluster's nodes.
#pragma once

#include "support/outcome.h"

#include <vector>

namespace dtc {

/// An outcome as bytes for another process: the exit status, and then the message.
std::string encodeOutcome(const Outcome &outcome);
/// Throws the InputError or the RunError that such bytes stand for, if any.
void throwIfFailed(std::string_view encoded);

/// With this flag, which is not for users, a program prints no error. It calls `sendOutcome` with
/// the descriptor that the flag names.
inline constexpr const char *kOutcomeFlag = "--outcome-to";
void sendOutcome(int descriptor, const Outcome &outcome);

/// Whether the compiler is installed beside this code.
bool hasCompiler();

struct CompilerCall {
  std::string recipe;
  std::string plan;
  /// "KEY=VALUE".
  std::vector<std::string> overrides;
  /// Whether all that the compiler prints goes to standard error, and not only its warnings.
  bool sparesStandardOutput = false;

  /// Waits for the compiler, and throws its error.
  void run() const;
};

} // namespace dtc
