#pragma once

#include <atomic>

namespace dtc {

/// From now on the signals that ask a job to stop set `flag`, which must never be freed, instead of
/// ending the process. So do those that an earlier call has recorded. A second SIGINT does end the
/// process, for the user who cannot wait.
void recordStopSignalsIn(std::atomic<bool> &flag);

/// Keeps those signals from this process, and from the programs that it becomes, until one of them
/// calls recordStopSignalsIn.
void holdBackStopSignals();

} // namespace dtc
