#include "runtime/train/timing.h"

namespace dtc {

void Timing::begin(Executor &executor, int64_t first, int64_t last) {
  constexpr int64_t kUsualSteps = 10;
  if (!options_.trace.empty()) {
    trace_.emplace(options_.trace, executor);
    lastTimedStep_ = first + options_.traceSteps.value_or(kUsualSteps);
  }
  // The first step fills the caches and loads libraries, so it counts only if it is the last.
  profileAfter_ = std::min(first + 1, last - 1);
  if (profiler_)
    lastTimedStep_ = profileAfter_ + options_.profileSteps.value_or(kUsualSteps);
}

void Timing::add(Trace::Activity activity, int64_t step, Trace::Clock::time_point start) {
  if (trace_)
    trace_->add(activity, step, start);
}

void Timing::add(const StepReport &report, Trace::Clock::time_point start) {
  add(Trace::Activity::Step, report.step, start);
  if (profiler_)
    profiler_->add(report);
}

void Timing::finish(Run &run, Reporter *reporter) {
  if (trace_)
    trace_->finish();
  trace_.reset();
  if (!profiler_)
    return;
  const std::optional<Profile> profile = profiler_->finish();
  profiler_.reset();
  run.checkpoints().follow();
  if (profile) {
    writeFileAtomically(run.checkpoints().folder()->profilePath(), profile->asJson());
    reporter->note(profile->asText());
  } else if (reporter) {
    reporter->warn("--profile: there was no step to time");
  }
}

} // namespace dtc
