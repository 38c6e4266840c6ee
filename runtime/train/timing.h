// Decides which steps --trace and --profile cover, and hands the loop's events on to them.
#pragma once

#include "runtime/run/run.h"
#include "runtime/train/profiler.h"
#include "runtime/train/reporter.h"
#include "runtime/train/trace.h"

namespace dtc {

/// All ranks make the same calls. Without either flag they do nothing.
class Timing {
public:
  /// `options` outlives this. There is a `profiler` if they ask for one.
  Timing(const RunOptions &options, std::optional<Profiler> profiler)
      : options_(options), profiler_(std::move(profiler)) {}

  /// For a command that trains the steps after `first`, up to `last`.
  void begin(Executor &executor, int64_t first, int64_t last);

  /// Whether `beginProfile`, or `finish`, is due after the step. No step may be unfinished then.
  bool profileBeginsAfter(int64_t step) const { return profiler_ && step == profileAfter_; }
  bool endsAfter(int64_t step) const { return step == lastTimedStep_; }
  void beginProfile(Executor &executor) { profiler_->begin(executor); }
  /// Writes the results, unless it has already. Only the first rank has a `reporter`.
  void finish(Run &run, Reporter *reporter);

  /// Both record something that ends now.
  void add(Trace::Activity activity, int64_t step, Trace::Clock::time_point start);
  void add(const StepReport &report, Trace::Clock::time_point start);

private:
  const RunOptions &options_;
  std::optional<Profiler> profiler_;
  std::optional<Trace> trace_;
  int64_t profileAfter_ = 0;
  int64_t lastTimedStep_ = 0;
};

} // namespace dtc
