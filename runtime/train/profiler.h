// --profile: times the commands of some steps on all ranks.
#pragma once

#include "report/profile/profile.h"
#include "runtime/executor/executor.h"
#include "runtime/run/step_report.h"

namespace dtc {

/// All ranks construct one, and make the same calls.
class Profiler {
public:
  /// On the CPU this measures the machine. It comes before the executor, so that the memory which
  /// it takes for that is free again when the arena is allocated.
  Profiler(const fb::PlanT &plan, Group &ranks, std::optional<int> threads, bool hasBudget);

  /// No step is unfinished at either of these. Only the first rank gets a profile, and only
  /// if a step was timed.
  void begin(Executor &executor);
  std::optional<Profile> finish();

  /// Counts a step, if it was timed.
  void add(const StepReport &report);

private:
  /// Set while timing.
  Executor *executor_ = nullptr;
  Profile profile_;
  double stepSeconds_ = 0;
  double dataSeconds_ = 0;
};

} // namespace dtc
