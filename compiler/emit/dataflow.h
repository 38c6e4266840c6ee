// What a training step computes from what, and what its arena holds meanwhile.
#pragma once

#include "formats/plan/plan_generated.h"
#include "support/tensor_spec.h"

namespace dtc {

/// A part of the arena that is taken from command `first` to command `last`.
struct Temporary {
  int64_t offset = 0, bytes = 0;
  TensorSpec spec;
  int64_t first = 0, last = 0;
};

std::unique_ptr<fb::DataflowT> traceDataflow(const fb::PlanT &plan, const fb::ProgramT &program,
                                             const std::vector<Temporary> &temporaries);

} // namespace dtc
