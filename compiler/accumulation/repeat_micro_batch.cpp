#include "compiler/passes.h"

namespace dtc {
#define GEN_PASS_DEF_REPEATMICROBATCH
#include "compiler/passes.h.inc"

namespace {

struct RepeatMicroBatch : impl::RepeatMicroBatchBase<RepeatMicroBatch> {
  using RepeatMicroBatchBase::RepeatMicroBatchBase;

  void runOnOperation() override { signalPassFailure(); }
};

} // namespace
} // namespace dtc
