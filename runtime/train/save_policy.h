// Which checkpoint is a run's best, and whether memory allows saving in the background.
#pragma once

#include "frontends/recipe/recipe.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/executor/executor.h"
#include "runtime/train/metrics.h"

namespace dtc {

/// Throws an InputError unless validation will report the metric of `save.best`.
void checkBestMetric(const Recipe &recipe, const fb::PlanT &plan);

/// Makes the step of `progress` its best if `validation` beats all before it. Says whether it did.
bool updateBest(const Recipe::Save::Best &rule, const Metrics &validation, Progress &progress);

/// Whether every rank can hold its `copyBytes` in host memory besides what it has needed so far.
/// Every rank calls this.
bool hasRoomForCopy(const Executor &executor, const Recipe &recipe, int64_t copyBytes);

} // namespace dtc
