#include "compiler/autodiff/backward_stages.h"
#include "compiler/autodiff/observers.h"
#include "compiler/autodiff/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_AUTODIFF
#include "compiler/autodiff/passes.h.inc"

namespace {

using namespace graph;

/// Builds one backward pass for `gradients`, which all have the same loss. The first stands in the
/// program, and the others after it or in functions.
void expand(ArrayRef<GradientOp> gradients) {
  GradientOp first = gradients.front();
  const auto forward = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_range(first->getBlock()->begin(), first->getIterator())));
  DenseSet<Value> varied;
  for (GradientOp gradient : gradients)
    varied.insert_range(gradient.getSources());
  BackwardStages stages(forward, first.getLoss(), varied);
  stages.addToFunctions(gradients, /*rule=*/nullptr);

  Builder b(originOf(first).withPhase(Phase::Backward), first);
  ReverseSweep sweep(b, varied,
                     [&](Operation *op, ArrayRef<Value> cotangents,
                         ArrayRef<bool>) -> std::optional<SmallVector<Value>> {
                       if (auto call = dyn_cast<graph::CallOp>(op))
                         return stages.callBackward(b, call, cotangents);
                       return std::nullopt;
                     });
  sweep.add(first.getLoss(), fullLike({b, first.getLoss()}, 1));
  sweep.run(forward);
  stages.callRemaining(b);
  for (GradientOp gradient : gradients)
    if (gradient->getBlock() == first->getBlock())
      sweep.replaceResults(gradient);

  for (GradientOp gradient : gradients.drop_front())
    gradient.erase();
  hoistObservers(first);
  first.erase();
}

/// The backward pass must come before any call of an update. If no gradient of the program stands
/// that early, as when all its parameters are in functions, one of no sources is put first.
void markBackwardPass(ProgramOp program, Value loss, SmallVector<GradientOp> &gradients) {
  GradientOp first = gradients.front();
  for (graph::CallOp call : program.getOps<graph::CallOp>()) {
    if (call.getStates())
      continue;
    if (first->getParentOp() != program || call->isBeforeInBlock(first)) {
      Builder b(originOf(first), call);
      gradients.insert(gradients.begin(), GradientOp::create(b, TypeRange(), loss, ValueRange()));
    }
    return;
  }
}

/// Removes the ops that only speak to autodiff.
void stripMarks(Block &code) {
  for (Operation &op : llvm::make_early_inc_range(code)) {
    auto map = dyn_cast<MapOp>(op);
    if (isa<LayerOp>(op) || (map && map.getFunction() == Function::Detach)) {
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
      op.erase();
    }
  }
}

struct Autodiff : impl::AutodiffBase<Autodiff> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      // A gradient with respect to one read of a state must count the uses of all its reads.
      mergeReads(*program.getBody());
      llvm::MapVector<Value, SmallVector<GradientOp>> byLoss;
      for (Block *code : flatBlocksOf(program))
        for (GradientOp gradient : code->getOps<GradientOp>())
          byLoss[sourcesOf(gradient.getLoss()).front()].push_back(gradient);
      for (auto &[loss, gradients] : byLoss) {
        markBackwardPass(program, loss, gradients);
        expand(gradients);
      }
      llvm::for_each(program.getOps<FuncOp>(), dropUnusedInputs);
      for (Block *code : blocksOf(program))
        stripMarks(*code);
    }
  }
};

} // namespace
} // namespace dtc
