// Starts a job's ranks on this host through mpirun, and stands between them and the user. mpirun
// alone would answer a signal by killing the ranks before they could save, and would bury an error
// under notices of its own.
#pragma once

#include "runtime/comm/job.h"

#include <array>
#include <atomic>
#include <optional>
#include <vector>

namespace dtc {

/// Memory that the supervisor shares with its ranks.
class Mailbox {
public:
  std::atomic<bool> stopRequested;
  /// See allowRestarts and LastingError.
  std::atomic<bool> hasBegun;
  std::atomic<bool> failsForGood;
  std::optional<int> terminalColumns;

  /// Only the first outcome counts.
  void post(const Outcome &outcome);
  /// Empties the box. No rank may be running.
  std::optional<Outcome> takeOutcome();

private:
  std::atomic<bool> claimed_;
  std::atomic<bool> posted_;
  ExitStatus status_ = ExitStatus::Done;
  std::array<char, 16384> error_{};
};

/// Runs this program on `ranks` ranks. They end when this process does, however it ends.
Outcome superviseRanks(int ranks, const std::vector<std::string> &arguments,
                       const Restarts &restarts, std::optional<int> terminalColumns);

/// The mailbox of the supervisor that started this rank, or null if the user's own launcher did.
Mailbox *attachToSupervisor();

} // namespace dtc
