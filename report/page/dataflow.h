// What a training step computes from what, and what its arena holds meanwhile.
#pragma once

#include "formats/plan/plan_generated.h"

#include <optional>
#include <vector>

namespace dtc {

/// Commands are named by their numbers, which `Temporary` in the plan's schema defines.
struct Dataflow {
  enum class Kind : uint8_t {
    Batch,
    /// Parameters that were gathered, fetched, cast or rearranged.
    WorkingWeight,
    Gradient,
    Activation,
    Recomputed,
    /// What else the backward pass computes.
    ActivationGradient,
    Update,
  };

  /// What a temporary holds from one write to the next.
  struct Value {
    const fb::TemporaryT *place = nullptr;
    int64_t first = 0, last = 0;
    /// Absent if the runtime stores it.
    std::optional<int64_t> maker;
    Kind kind = Kind::Batch;
  };

  struct Command {
    const fb::CommandT *command = nullptr;
    /// The commands whose results it reads, and the indices of the states and the inputs that it
    /// reads.
    std::vector<int64_t> sources, states, inputs;
  };

  /// It points into `plan`.
  static Dataflow of(const fb::PlanT &plan);

  std::vector<Command> commands;
  std::vector<Value> values;
};

} // namespace dtc
