#include "runtime/train/evaluate.h"

#include <algorithm>

namespace dtc {

Metrics evaluate(const Executor &executor, Feed &feed, const Scalars &scalars) {
  const auto &outputs = feed.program().outputs;
  // For each output, the numerator and the denominator of each of its terms.
  std::vector<std::vector<double>> sums(outputs.size());
  for (int64_t done = 0; done < feed.examples().size();) {
    done += feed.runEvaluationBatch(scalars, done);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<double> values = executor.readValues(*outputs[i]);
      sums[i].resize(values.size());
      std::ranges::transform(sums[i], values, sums[i].begin(), std::plus<>());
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
