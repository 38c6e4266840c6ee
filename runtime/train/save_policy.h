// When a run saves by the clock, which checkpoint is its best, and whether memory allows saving in
// the background.
#pragma once

#include "formats/recipe/recipe.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/executor/executor.h"
#include "runtime/train/metrics.h"

#include <chrono>

namespace dtc {

/// Says when a save is due, unless `save.every` counts steps or epochs.
class SaveTimer {
public:
  using Clock = std::chrono::steady_clock;

  explicit SaveTimer(const Recipe::Save &save) : save_(save) { restart(Clock::now()); }

  bool isDue() const { return !save_.every && Clock::now() >= due_; }
  /// Call it when training goes on after a save that began at `start`.
  void restart(Clock::time_point start);

private:
  const Recipe::Save &save_;
  Clock::time_point due_;
};

/// Throws an InputError unless validation will report the metric of `save.best`.
void checkBestMetric(const Recipe &recipe, const fb::PlanT &plan);

/// Makes the step of `progress` its best if `validation` beats all before it. Says whether it did.
bool updateBest(const Recipe::Save::Best &rule, const Metrics &validation, Progress &progress);

/// Whether every rank can hold its `copyBytes` in host memory besides what it has needed so far.
/// Every rank calls this.
bool hasRoomForCopy(const Executor &executor, const Recipe &recipe, int64_t copyBytes);

} // namespace dtc
