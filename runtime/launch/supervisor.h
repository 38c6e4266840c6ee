// Starts a job's ranks on this host, ends them all when one dies, and starts them again if asked
// to. They stay in this process's group and share its output, so a terminal treats the job as one.
#pragma once

#include "runtime/launch/job.h"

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
  /// For joinLocalWorld.
  int ranks = 0;
  int worldMemory = -1;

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
                       const Restarts &restarts);

/// This process's rank, if a supervisor started it.
std::optional<int> supervisedRank();
/// The mailbox of that supervisor, or null.
Mailbox *attachToSupervisor();

} // namespace dtc
