// The pass that places a module along one axis. propagation.h explains how.
#include "compiler/analysis/user_option.h"
#include "compiler/sharding/passes.h"
#include "compiler/sharding/propagate/propagation.h"
#include "compiler/sharding/seeds/seeds.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PROPAGATEPLACEMENTS
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

/// With the writes last, what they must gather comes after the whole update.
void moveWritesLast(ProgramOp program) {
  for (Block *code : flatBlocksOf(program)) {
    Block::iterator end = code->end();
    for (SuspendOp exit : code->getOps<SuspendOp>())
      end = exit->getIterator();
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(llvm::make_range(code->begin(), end))))
      if (isa<WriteOp>(op))
        op->moveBefore(code, end);
  }
}

struct PropagatePlacements : impl::PropagatePlacementsBase<PropagatePlacements> {
  using PropagatePlacementsBase::PropagatePlacementsBase;

  void runOnOperation() override {
    if (failed(checkOptions()))
      return signalPassFailure();
    const AxisDescription axis = {.attribute =
                                      AxisAttr::get(&getContext(), axisName, ranks, inputDim),
                                  .zero = zero,
                                  .pins = {pins.begin(), pins.end()},
                                  .seeds = {seeds.begin(), seeds.end()}};
    addAxis(getOperation(), axis.attribute);
    if (ranks == 1)
      return;

    StatePlacements states(getOperation());
    // A stack of jobs lies as `assign-owners` has decided, along every axis.
    for (StateOp state : states.all())
      if (state.getMembers())
        states.place(state, state.getDistributed() ? splitAlong(state.getType(), 0, axis.attribute)
                                                   : Placement(ReplicatedAttr::get(&getContext())));
    // Training comes first, since it decides where state lies.
    SmallVector<ProgramOp> programs = llvm::to_vector(getOperation().getOps<ProgramOp>());
    std::ranges::stable_partition(
        programs, [](ProgramOp program) { return program.getKind() == ProgramKind::Train; });
    for (ProgramOp program : programs) {
      moveWritesLast(program);
      Propagation(program, axis, states).insertReshards(/*marksForced=*/true);
      if (inputDim == 0 && program.getKind() == ProgramKind::Train)
        warnOfIdleRanks(program);
    }
    if (warns && llvm::none_of(states.all(), [&](StateOp state) {
          return holdsWeights(state) && isa<SplitAttr>(placementOf(state));
        }))
      emitWarning(UnknownLoc::get(&getContext()))
          << UserOption::TensorRanks
          << " splits nothing: the model has no layer or table whose weight can be "
          << "split, so each group of " << ranks.getValue() << " ranks does the work of one";
  }

  LogicalResult checkOptions() {
    if (ranks < 1 || zero < 0 || zero > 3)
      return getOperation().emitError("needs at least one rank, and a ZeRO stage from 0 to 3");
    if (inputDim < kNoDim)
      return getOperation().emitError("needs a dimension of the inputs, or -1 for none");
    if (seeds.empty())
      return getOperation().emitError("needs seeds");
    for (const std::string &name : seeds)
      if (!findSeed(name))
        return getOperation().emitError() << "there is no seed '" << name << "'";
    return success();
  }

  void warnOfIdleRanks(ProgramOp program) {
    int64_t batch = llvm::divideCeilSigned(program.getBatchSize(), microBatchesOf(program));
    int64_t sharers = 1;
    for (AxisAttr axis : meshOf(getOperation()))
      sharers *= axis.getInputDim() == 0 ? axis.getRanks() : 1;
    if (sharers / ranks <= batch && batch < sharers)
      emitWarning(program.getLoc()) << "a batch of " << batch << " leaves some of " << sharers
                                    << " ranks without rows of their own";
  }
};

} // namespace
} // namespace dtc
