// All the processes of a job that a launcher or dtc-run started.
#pragma once

#include "runtime/comm/group.h"
#include "runtime/comm/timeout.h"
#include "support/outcome.h"

#include <memory>

namespace dtc {

/// A rank may fail at any point, alone or with others. It calls `raiseAlarm`, which ends every wait
/// of the other ranks with PeerFailed, and then all meet in `conclude`.
class World {
public:
  /// Leaves the job, which may wait for all ranks to get here.
  virtual ~World() = default;

  virtual Group &ranks() = 0;
  virtual void raiseAlarm() = 0;

  struct Conclusion {
    ExitStatus status;
    /// The rank that speaks for the job.
    int speaker;
    /// The ranks that did not come in time. If there are any, the job cannot be left in good order,
    /// and `status` means nothing.
    std::vector<int> absent;
  };
  /// Every rank gives its own outcome, or null if it only saw another fail. The lowest rank with an
  /// error decides, or else the lowest rank.
  virtual Conclusion conclude(const Outcome *own) = 0;
};

/// Loads MPI and joins the job. A wait for other ranks ends with Stalled after `timeout`.
std::unique_ptr<World> joinMpiWorld(Seconds timeout);

} // namespace dtc

/// The entry point of the MPI plugin, which is the only code that links MPI.
extern "C" dtc::World *dtcJoinMpiWorld(double timeoutSeconds);
