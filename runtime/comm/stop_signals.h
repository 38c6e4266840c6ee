#pragma once

#include <atomic>

namespace dtc {

/// From now on SIGTERM, SIGUSR1 and SIGINT set `flag`, which must never be freed, instead of ending
/// the process. A second SIGINT does end it, for the user who cannot wait.
void recordStopSignalsIn(std::atomic<bool> &flag);

/// Whether one of those has reached this very process.
bool wasSignalled();

/// Keeps SIGTERM from this process, and from the programs that it becomes, until one of them calls
/// recordStopSignalsIn.
void holdBackTermination();

} // namespace dtc
