// Ranks as threads of one process, so that a unit test can run any mesh without MPI.
#pragma once

#include "runtime/comm/group.h"

#include <functional>

namespace dtc::test {

/// Calls `body` on `count` threads and waits for them. If some throw, the others' waits end, and
/// the lowest rank's exception is thrown again here. A small outbox tests transfers in many rounds.
void runOnThreadRanks(int count, const std::function<void(Group &)> &body,
                      int64_t outboxBytes = int64_t{1} << 16);

} // namespace dtc::test
