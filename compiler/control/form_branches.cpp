#include "compiler/passes.h"

namespace dtc {
#define GEN_PASS_DEF_FORMBRANCHES
#include "compiler/passes.h.inc"

namespace {

struct FormBranches : impl::FormBranchesBase<FormBranches> {
  using FormBranchesBase::FormBranchesBase;

  void runOnOperation() override { signalPassFailure(); }
};

} // namespace
} // namespace dtc
