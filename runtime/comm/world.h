// All the processes of a job that a launcher started.
#pragma once

#include "runtime/comm/group.h"
#include "support/outcome.h"

#include <memory>

namespace dtc {

/// A rank may fail at any point, alone or with others. It calls `raiseAlarm`, which ends every wait
/// of the other ranks with PeerFailed, and then all meet in `conclude`.
class World {
public:
  /// Leaves the job. It returns once all ranks have got here.
  virtual ~World() = default;

  virtual Group &ranks() = 0;
  virtual void raiseAlarm() = 0;

  struct Verdict {
    ExitStatus status;
    /// The rank that speaks for the job.
    int speaker;
  };
  /// Every rank gives its own outcome, or null if it only saw another fail. The lowest rank with an
  /// error decides, or else the lowest rank.
  virtual Verdict conclude(const Outcome *own) = 0;
};

/// Loads MPI and joins the job.
std::unique_ptr<World> joinWorld();

} // namespace dtc

/// The entry point of the MPI plugin, which is the only code that links MPI.
extern "C" dtc::World *dtcJoinMpiWorld();
