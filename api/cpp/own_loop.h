// What stands behind dtc::Session: the parts of the training loop, for a caller who drives them.
#pragma once

#include "dtc/dtc.h"
#include "runtime/train/keeper.h"
#include "support/function_ref.h"

#include <set>

namespace dtc::api {

/// dtc.h describes the members. They throw the errors of support/error.h.
class OwnLoop {
public:
  struct Options {
    std::vector<std::string> overrides;
    std::optional<int> threads;
    std::string out;
    bool resume = false;
    std::vector<std::string> accept;
    std::string from;
    std::optional<int64_t> stepsPerEpoch;
  };

  OwnLoop(std::string path, Options options);

  const fb::PlanT &plan() const { return plan_; }
  const Group &ranks() const { return ranks_; }
  const Progress &progress() const { return progress_; }

  MetricValues step(const Batch &batch);
  MetricValues evaluate(const Batch &examples);
  std::map<std::string, Tensor> predict(const Batch &examples);
  void setHyperparameter(const std::string &key, double value);
  Tensor read(const std::string &name) const;
  std::string save();

private:
  using Outputs = std::vector<std::vector<double>>;

  DataOrder dataOrder() const;
  void setUpState();
  void applyHyperparameters();
  /// How many there are. Throws unless the plan can evaluate them.
  int64_t countToEvaluate(const Batch &examples);
  /// `visit` gets each batch's outputs, and how many of its rows are real.
  void evaluateInBatches(const Batch &examples, FunctionRef<void(const Outputs &, int64_t)> visit);

  std::string path_;
  Options options_;
  fb::PlanT plan_;
  SoloGroup solo_;
  Group &ranks_;
  Keeper keeper_;
  const Settings &settings_;
  Executor executor_;
  std::optional<Saver> saver_;
  Progress progress_;
  std::optional<int64_t> savedStep_;
  /// The kinds of warning that have been printed.
  std::set<std::string> warned_;
};

} // namespace dtc::api
