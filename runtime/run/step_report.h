// What the outputs of one training step say.
#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/run/metrics.h"

#include <optional>

namespace dtc {

struct StepReport {
  struct Warning {
    /// The same for warnings that differ only in a value.
    std::string kind;
    std::string text;
  };

  int64_t step = 0;
  /// "loss", the model's metrics, and "lr", "grad_norm" and "loss_scale" as far as the plan has
  /// them.
  Metrics metrics;
  /// Whether the update was dropped because a gradient overflowed.
  bool isSkipped = false;
  std::vector<Warning> warnings;
  /// Why the run cannot go on.
  std::optional<std::string> failure;
  double seconds = 0;
  /// The part of them that was spent waiting for data.
  double dataSeconds = 0;

  static StepReport of(int64_t step, const fb::ProgramT &train,
                       const std::vector<std::vector<double>> &outputs);
};

} // namespace dtc
