#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/loop_builder.h"
#include "compiler/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FUSELOOPS
#include "compiler/passes.h.inc"

namespace fusion {
namespace {

/// Replaces each group's outputs with those of a call. The members stay behind, dead.
void callKernels(const Grouping &grouping, KernelTable &table) {
  SmallVector<kernel::CallOp> calls;
  for (const Group &group : grouping.groups) {
    BuiltLoops built = buildLoops(group, grouping.inlined);
    graph::Builder b(group.place->getLoc(), group.place);
    calls.push_back(kernel::CallOp::create(b, ValueRange(group.outputs).getTypes(),
                                           table.add(built.kernel.release().getOperation()),
                                           built.inputs, {built.extent}));
  }
  for (auto [group, call] : llvm::zip_equal(grouping.groups, calls))
    IRRewriter(call).replaceAllUsesWith(group.outputs, call.getResults());
}

/// Calls have moved past the ops that cost nothing: sources go before them, and the rest after.
void restoreOrder(Block &program) {
  SmallVector<Operation *> ops(llvm::make_pointer_range(program));
  std::ranges::stable_partition(ops, isSource);
  DenseSet<Operation *> placed;
  DenseMap<Operation *, SmallVector<Operation *, 1>> waiting;
  for (Operation *next : ops) {
    SmallVector<Operation *> ready = {next};
    while (!ready.empty()) {
      Operation *op = ready.pop_back_val();
      auto missing = llvm::find_if(op->getOperands(), [&](Value operand) {
        return !placed.contains(operand.getDefiningOp());
      });
      if (missing != op->operand_end()) {
        waiting[(*missing).getDefiningOp()].push_back(op);
        continue;
      }
      op->moveBefore(&program, program.end());
      placed.insert(op);
      llvm::append_range(ready, llvm::reverse(waiting.lookup(op)));
    }
  }
  assert(placed.size() == ops.size() && "groups form a cycle");
}

void eraseDeadOps(Block &program) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(program)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

struct FuseLoops : impl::FuseLoopsBase<FuseLoops> {
  void runOnOperation() override {
    KernelTable table(getOperation());
    for (Block *code : graph::blocksOf(getOperation())) {
      Block &body = *code;
      eraseDeadOps(body);
      callKernels(findGroups(body), table);
      restoreOrder(body);
      eraseDeadOps(body);
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
