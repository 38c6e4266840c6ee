#include "runtime/train/evaluate.h"

#include <algorithm>

namespace dtc {

Metrics evaluate(Feed &feed, const Scalars &scalars) {
  const auto &outputs = feed.program().outputs;
  // For each output, the numerator and the denominator of each of its terms.
  std::vector<std::vector<double>> sums(outputs.size());
  const int64_t examples = feed.examples().size();
  for (int64_t started = 0; started < examples || feed.unfinished() > 0;) {
    while (started < examples && !feed.isFull())
      started += feed.startEvaluationBatch(scalars, started);
    const std::vector<std::vector<double>> values = feed.finishBatch();
    for (size_t i = 0; i < outputs.size(); ++i) {
      sums[i].resize(values[i].size());
      std::ranges::transform(sums[i], values[i], sums[i].begin(), std::plus<>());
    }
  }

  Metrics metrics;
  for (size_t i = 0; i < outputs.size(); ++i) {
    double value = 0;
    for (size_t term = 0; term < sums[i].size(); term += 2)
      value += sums[i][term] / (sums[i][term + 1] == 0 ? 1 : sums[i][term + 1]);
    metrics.emplace_back(outputs[i]->name, value);
  }
  return metrics;
}

} // namespace dtc
