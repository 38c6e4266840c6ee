// The cost model: a training step played through on paper.
#pragma once

#include "runtime/inspect/hardware.h"
#include "runtime/plan/plan_generated.h"

namespace dtc {

/// Of one rank, for a step that skips all conditional work. Times are in seconds.
struct StepEstimate {
  static StepEstimate of(const fb::PlanT &plan, const Hardware &hardware);

  double seconds = 0;
  /// These three add up to the step: kernels run, or wait for a collective, or for offload memory.
  double compute = 0, exposedCommunication = 0, exposedOffload = 0;
  /// Of collectives, hidden or not.
  double communication = 0;
  /// To other ranks, and to or from offload memory.
  double bytesSent = 0, bytesOffloaded = 0;
};

} // namespace dtc
