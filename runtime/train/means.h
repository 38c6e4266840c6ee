// The running means that the logs report.
#pragma once

#include "runtime/run/metrics.h"

#include <cstdint>
#include <limits>

namespace dtc {

/// The mean of each metric over the steps that were added.
class MeanMetrics {
public:
  /// A metric that was not there from the start gets the mean over the steps that have it.
  void add(const Metrics &metrics);
  /// Returns the means, and starts afresh.
  Metrics take();

private:
  Metrics sums_;
  std::vector<int64_t> counts_;
};

/// The mean of the last few values. It never subtracts, so a huge loss leaves no trace in the sum
/// once it has left the window.
class WindowedMean {
public:
  explicit WindowedMean(int64_t window) : window_(window) {}

  /// Returns the mean, `value` included.
  double add(double value);

private:
  int64_t window_;
  /// Sums of the older values in the window: of the newest alone, of the newest two, and so on.
  std::vector<double> olderSums_;
  std::vector<double> newer_;
  double newerSum_ = 0;
};

/// The means of the loss that a step's line reports. Losses that are not finite, which only a
/// skipped step may have, are left out.
class LossMeans {
public:
  LossMeans(int64_t window, double decay) : window_(window), decay_(decay) {}

  void add(double loss);
  double windowed() const { return windowed_; }
  /// An exponential average, corrected for starting at 0.
  double smoothed() const { return decayedSum_ / decayedCount_; }
  double lifetime() const { return sum_ / count_; }

private:
  WindowedMean window_;
  double decay_;
  double windowed_ = std::numeric_limits<double>::quiet_NaN();
  double decayedSum_ = 0;
  double decayedCount_ = 0;
  double sum_ = 0;
  double count_ = 0;
};

} // namespace dtc
