// When the training loop saves, and whether it does so in the background.
#pragma once

#include "runtime/run/run.h"

#include <chrono>

namespace dtc {

/// Every rank makes the same calls, but for `isTimeUp`, whose answer they must then agree on.
class SavePolicy {
public:
  using Clock = std::chrono::steady_clock;

  explicit SavePolicy(Run &run) : run_(run) { restartTimer(); }

  /// Always false if `save.every` counts steps or epochs.
  bool isTimeUp() const { return !run_.recipe().save.every && Clock::now() >= due_; }
  /// `start` is when the last save began.
  void restartTimer(Clock::time_point start = Clock::now());

  /// Whether the next save may be written while training goes on.
  bool allowsBackground();
  bool hasUsedBackground() const { return hasRoom_.value_or(false); }

private:
  Run &run_;
  Clock::time_point due_;
  std::optional<bool> hasRoom_;
};

/// Throws an InputError unless validation will report the metric of `save.best`.
void checkBestMetric(const Recipe &recipe, const fb::PlanT &plan);

} // namespace dtc
