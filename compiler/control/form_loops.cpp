#include "compiler/passes.h"

namespace dtc {
#define GEN_PASS_DEF_FORMLOOPS
#include "compiler/passes.h.inc"

namespace {

struct FormLoops : impl::FormLoopsBase<FormLoops> {
  using FormLoopsBase::FormLoopsBase;

  void runOnOperation() override { signalPassFailure(); }
};

} // namespace
} // namespace dtc
