#include "compiler/autodiff/observers.h"
#include "compiler/autodiff/passes.h"
#include "compiler/autodiff/reverse_sweep.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_AUTODIFF
#include "compiler/autodiff/passes.h.inc"

namespace {

using namespace graph;

void expand(GradientOp gradient) {
  auto before = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(gradient->getBlock()->begin(), gradient->getIterator())));
  DenseSet<Value> varied(gradient.getSources().begin(), gradient.getSources().end());
  spreadVaried(before, varied);
  Builder b(originOf(gradient).withPhase(Phase::Backward), gradient);
  ReverseSweep sweep(b, varied);
  sweep.add(gradient.getLoss(), fullLike({b, gradient.getLoss()}, 1));
  sweep.run(before);

  for (auto [source, result] : llvm::zip_equal(gradient.getSources(), gradient.getResults())) {
    Value total = sweep.gradientOf(source);
    result.replaceAllUsesWith(total ? total : fullLike({b, source}, 0).value());
  }
  hoistObservers(gradient);
  gradient.erase();
}

/// Removes the ops that only speak to autodiff.
void stripMarks(ProgramOp program) {
  for (Operation &op : llvm::make_early_inc_range(*program.getBody())) {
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
      mergeReads(*program.getBody());
      for (GradientOp gradient : llvm::to_vector(program.getOps<GradientOp>()))
        expand(gradient);
      stripMarks(program);
    }
  }
};

} // namespace
} // namespace dtc
