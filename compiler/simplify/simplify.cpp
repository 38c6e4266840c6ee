#include "compiler/simplify/passes.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SIMPLIFY
#include "compiler/simplify/passes.h.inc"

namespace {

/// Ops are equal if they compute the same from the same operands, whatever their origins.
struct SameValue : DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return llvm::hash_combine(graph::hashComputation(op),
                              llvm::hash_combine_range(op->operand_begin(), op->operand_end()));
  }

  static bool isEqual(Operation *a, Operation *b) {
    auto isOp = [](Operation *op) { return op != getEmptyKey() && op != getTombstoneKey(); };
    return a == b || (isOp(a) && isOp(b) && llvm::equal(a->getOperands(), b->getOperands()) &&
                      graph::isSameComputation(a, b));
  }
};

/// Value numbering. Equal ops merge even if their phases or modules differ, and the first of them
/// stays, with its own origin. A value that the backward pass would compute again is thus kept from
/// the forward pass, and it is for `recompute` alone to choose otherwise: its copies stand behind a
/// graph.barrier, so they equal nothing.
void mergeEqualOps(Block &code) {
  DenseSet<Operation *, SameValue> known;
  for (Operation &op : llvm::make_early_inc_range(code)) {
    if (isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        mergeEqualOps(inner);
    if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))
      continue;
    if (auto [first, isNew] = known.insert(&op); !isNew) {
      op.replaceAllUsesWith(*first);
      op.erase();
    }
  }
}

struct Simplify : impl::SimplifyBase<Simplify> {
  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet all(context);
    for (RegisteredOperationName op : context->getRegisteredOperations())
      op.getCanonicalizationPatterns(all, context);
    patterns = std::move(all);
    return success();
  }

  void runOnOperation() override {
    // Merging first leaves the rewrites less to do, and they then expose more to merge.
    mergeEqualOps(*getOperation().getBody());
    // Whatever is left if it does not settle is still right.
    (void)applyPatternsGreedily(
        getOperation(), patterns,
        GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
            GreedySimplifyRegionLevel::Disabled));
    mergeEqualOps(*getOperation().getBody());
  }

  FrozenRewritePatternSet patterns;
};

} // namespace
} // namespace dtc
