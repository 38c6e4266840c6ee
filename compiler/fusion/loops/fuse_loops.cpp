#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/loops/grouping.h"
#include "compiler/fusion/loops/loop_builder.h"
#include "compiler/fusion/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FUSELOOPS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

/// Replaces each group's outputs with those of a call. The members are left unused.
void callKernels(const Grouping &grouping, KernelTable &table) {
  SmallVector<kernel::CallOp> calls;
  for (const Group &group : grouping.groups) {
    BuiltLoops built = buildLoops(group, grouping.inlined);
    graph::Builder b(graph::originOf(group.place), group.place);
    calls.push_back(kernel::CallOp::create(b, ValueRange(group.outputs).getTypes(),
                                           table.add(built.kernel.release().getOperation()),
                                           built.inputs, {built.extent}));
  }
  for (auto [group, call] : llvm::zip_equal(grouping.groups, calls))
    IRRewriter(call).replaceAllUsesWith(group.outputs, call.getResults());
}

struct FuseLoops : impl::FuseLoopsBase<FuseLoops> {
  void runOnOperation() override {
    KernelTable table(getOperation());
    const Target target = Target::of(getOperation());
    for (Block *code : graph::blocksOf(getOperation())) {
      Block &body = *code;
      graph::eraseUnusedOps(body);
      callKernels(findGroups(body, target), table);
      // A call may now stand before an input or a reshape that it reads.
      hoistPresets(body);
      graph::restoreDataflowOrder(body);
      graph::eraseUnusedOps(body);
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
