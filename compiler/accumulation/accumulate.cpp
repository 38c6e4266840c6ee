#include "compiler/passes.h"

namespace dtc {
#define GEN_PASS_DEF_ACCUMULATE
#include "compiler/passes.h.inc"

namespace {

struct Accumulate : impl::AccumulateBase<Accumulate> {
  using AccumulateBase::AccumulateBase;

  void runOnOperation() override { signalPassFailure(); }
};

} // namespace
} // namespace dtc
