#include "runtime/train/means.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dtc {

void MeanMetrics::add(const Metrics &metrics) {
  for (const auto &[name, value] : metrics) {
    const size_t index =
        std::ranges::find(sums_, name, &Metrics::value_type::first) - sums_.begin();
    if (index == sums_.size()) {
      sums_.emplace_back(name, 0);
      counts_.push_back(0);
    }
    sums_[index].second += value;
    ++counts_[index];
  }
}

Metrics MeanMetrics::take() {
  for (size_t i = 0; i < sums_.size(); ++i)
    sums_[i].second /= static_cast<double>(counts_[i]);
  counts_.clear();
  return std::exchange(sums_, {});
}

double WindowedMean::add(double value) {
  if (std::ssize(olderSums_) + std::ssize(newer_) == window_) {
    if (olderSums_.empty()) {
      std::partial_sum(newer_.rbegin(), newer_.rend(), std::back_inserter(olderSums_));
      newer_.clear();
      newerSum_ = 0;
    }
    olderSums_.pop_back();
  }
  newer_.push_back(value);
  newerSum_ += value;
  return (newerSum_ + (olderSums_.empty() ? 0 : olderSums_.back())) /
         static_cast<double>(olderSums_.size() + newer_.size());
}

void LossMeans::add(double loss) {
  if (!std::isfinite(loss))
    return;
  windowed_ = window_.add(loss);
  decayedSum_ = decay_ * decayedSum_ + loss;
  decayedCount_ = decay_ * decayedCount_ + 1;
  sum_ += loss;
  ++count_;
}

} // namespace dtc
