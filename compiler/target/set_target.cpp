#include "compiler/target/passes.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SETTARGET
#include "compiler/target/passes.h.inc"

namespace {

struct SetTarget : impl::SetTargetBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->setAttr(TargetDialect::kName,
                            StringAttr::get(&getContext(), targetName.getValue()));
  }
};

} // namespace
} // namespace dtc
