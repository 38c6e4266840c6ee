#include "compiler/simplify/passes.h"
#include "dialects/graph/tidy.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SIMPLIFY
#include "compiler/simplify/passes.h.inc"

namespace {

struct Simplify : impl::SimplifyBase<Simplify> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet all(context);
    for (RegisteredOperationName op : context->getRegisteredOperations())
      op.getCanonicalizationPatterns(all, context);
    patterns = std::move(all);
    return success();
  }

  void runOnOperation() override {
    // A value that the backward pass would compute again is kept from the forward pass. It is for
    // `recompute` alone to choose otherwise: its copies stand behind barriers, so they equal
    // nothing.
    auto merge = [&] {
      graph::mergeEqualOps(*getOperation().getBody(), graph::Merging::AcrossPhases);
    };
    // Merging first leaves the rewrites less to do, and they then expose more to merge.
    merge();
    // Whatever is left if it does not settle is still right.
    (void)applyPatternsGreedily(
        getOperation(), patterns,
        GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
            GreedySimplifyRegionLevel::Disabled));
    merge();
  }

  FrozenRewritePatternSet patterns;
};

} // namespace
} // namespace dtc
