// The numbers that training and evaluation report.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

namespace dtc {

/// "loss" and the model's metrics, in the plan's order.
using Metrics = std::vector<std::pair<std::string, double>>;

/// NaN if there is no such metric.
inline double valueOf(const Metrics &metrics, std::string_view name) {
  const auto found = std::ranges::find(metrics, name, &Metrics::value_type::first);
  return found == metrics.end() ? std::nan("") : found->second;
}

} // namespace dtc
