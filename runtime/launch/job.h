// Gets a program running on all its ranks, and brings it to one end.
#pragma once

#include "runtime/comm/group.h"
#include "support/error.h"
#include "support/function_ref.h"
#include "support/outcome.h"

#include <atomic>
#include <optional>

namespace dtc {

/// What one rank knows of its surroundings.
struct Rank {
  Group &ranks;
  /// Set when a signal asks the job to stop. Other ranks may see it later or never.
  const std::atomic<bool> &stopRequested;
  /// The width of the terminal that shows standard output, if one does.
  std::optional<int> terminalColumns;
};

/// How a job begins again after it has failed.
struct Restarts {
  int most = 0;
  /// In place of those with which it first began.
  std::vector<std::string> arguments;
};

/// A failure that a restart would only repeat, since a run is the same bit for bit.
class LastingError : public RunError {
public:
  using RunError::RunError;
};

/// Says that the job has begun, so that there is something for a restart to continue.
void allowRestarts();

/// Tells the user of a failure and ends this process at once, whereupon the other ranks are
/// ended too. Any thread may call it. It is for when the ranks can no longer agree on an end.
[[noreturn]] void abandonJob(const Outcome &outcome);

/// Runs `body` as a rank of the job, prints the job's one error if this process is the one to do
/// so, and returns the job's exit status.
///
/// Under a launcher, this process is one of the ranks that the launcher started. Otherwise, if
/// `countRanks()` is more than 1 or there may be restarts, it starts that many copies of itself
/// with `arguments` and waits.
int runJob(const std::vector<std::string> &arguments, FunctionRef<int()> countRanks,
           FunctionRef<ExitStatus(const Rank &)> body, const Restarts &restarts = {});

} // namespace dtc
