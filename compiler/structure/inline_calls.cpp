#include "compiler/analysis/aliases.h"
#include "compiler/structure/passes.h"
#include "compiler/structure/specialize.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_INLINECALLS
#include "compiler/structure/passes.h.inc"

namespace {

struct InlineCalls : impl::InlineCallsBase<InlineCalls> {
  void runOnOperation() override {
    for (graph::ProgramOp program : getOperation().getOps<graph::ProgramOp>()) {
      const auto functions = llvm::to_vector(program.getOps<graph::FuncOp>());
      if (functions.empty())
        continue;
      llvm::for_each(functions, inlineCalls);
      // What each block derives from the same inputs, such as a mask, is computed and kept once.
      graph::mergeEqualOps(*program.getBody(), graph::Merging::WithinPhases);
      hoistPresets(*program.getBody());
      // The first block may have computed a gradient that only the others pass on.
      graph::eraseUnusedOps(*program.getBody());
    }
  }
};

} // namespace
} // namespace dtc
