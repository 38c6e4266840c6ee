#include "compiler/sharding/passes.h"
#include "compiler/sharding/propagate/experts.h"
#include "compiler/sharding/propagate/insert_reshards.h"
#include "compiler/sharding/propagate/programs.h"
#include "compiler/sharding/propagate/stacks.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PROPAGATEPLACEMENTS
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

/// The op that takes a parameter's new value from the update: its write, or the gather before that
/// if an earlier axis has split the update.
Operation *takerOfUpdate(WriteOp write) {
  Operation *taker = write;
  for (Operation *op = write.getValue().getDefiningOp(); isa<View, CollectiveOp>(op);
       op = op->getOperand(0).getDefiningOp()) {
    auto collective = dyn_cast<CollectiveOp>(op);
    if (collective && collective.getKind() != CollectiveKind::AllGather)
      break;
    if (collective)
      taker = op;
  }
  return taker;
}

struct PropagatePlacements : impl::PropagatePlacementsBase<PropagatePlacements> {
  using PropagatePlacementsBase::PropagatePlacementsBase;

  void runOnOperation() override {
    if (ranks < 1 || zero < 0 || zero > 3) {
      getOperation().emitError("needs at least one rank, and a ZeRO stage from 0 to 3");
      return signalPassFailure();
    }
    auto axis = AxisAttr::get(&getContext(), axisName, ranks, /*inputDim=*/0);
    addAxis(getOperation(), axis);
    if (ranks == 1)
      return;
    StoredState stored(getOperation());
    stored.placeStacks(axis);
    placeCarriedState(axis, stored);
    for (StateOp state : getOperation().getOps<StateOp>())
      if (std::optional<int64_t> dim = pinnedHere(state); dim && *dim != kNoDim)
        stored.place(state, splitAlong(state.getType(), *dim, axis));
    for (ProgramOp program : programsInOrder(getOperation()))
      place(program, axis, stored);
    placeByZeroStage(axis, stored);
    if (replicas && !experts && zero == 0 &&
        llvm::none_of(getOperation().getOps<StateOp>(),
                      [](StateOp state) { return pinnedDim(state, kDataAxis).has_value(); }))
      emitWarning(UnknownLoc::get(&getContext()))
          << "parallel.shard_ranks has nothing to shard while parallel.zero is 0";
  }

  /// Like the inputs, so that a row's state stays on the rank that has the row. Unequal
  /// micro-batches have no such split, and then all ranks keep all rows.
  void placeCarriedState(AxisAttr axis, StoredState &stored) {
    for (StateOp state : getOperation().getOps<StateOp>()) {
      if (!state.getPerRow())
        continue;
      int64_t count = microBatchesOf(ProgramOp::find(
          getOperation(),
          state.getRole() == Role::Carried ? ProgramKind::Train : ProgramKind::Evaluate));
      int64_t rows = cast<ShapedType>(state.getType()).getDimSize(0);
      if (rows > count && rows % count == 0)
        stored.place(state, SplitAttr::of(axis, {.size = rows / count}));
    }
  }

  bool holdsExperts(StateOp state) const {
    return experts && pinnedDim(state, kExpertAxis).value_or(kNoDim) != kNoDim;
  }

  std::optional<int64_t> pinnedHere(StateOp state) const {
    if (holdsExperts(state))
      return pinnedDim(state, kExpertAxis);
    return replicas ? std::nullopt : pinnedDim(state, kDataAxis);
  }

  int64_t stage() const { return replicas ? 0 : zero.getValue(); }

  void placeByZeroStage(AxisAttr axis, StoredState &stored) {
    for (StateOp state : getOperation().getOps<StateOp>()) {
      std::optional<int64_t> least = stored.zeroStageOf(state);
      stored.place(state, least && stage() >= *least && !pinnedHere(state)
                              ? splitForState(state.getType(), axis)
                              : ReplicatedAttr::get(&getContext()));
    }
  }

  void place(ProgramOp program, AxisAttr axis, StoredState &stored) {
    Block &code = *program.getBody();
    // With the writes last, what they must gather comes after the whole update.
    for (WriteOp write : llvm::to_vector(program.getOps<WriteOp>()))
      write->moveBefore(&code, code.end());
    copyPerUse(code);
    PlacementSolver solver(code, axis);

    // The batch decides the model's ops first, so that split parameters are gathered for them
    // rather than activations moved.
    splitRows(program, solver);
    if (experts) {
      splitByExpert(program, stored, solver);
      solver.spreadSplits(runsModel);
    }
    solver.deferSums(runsModel);

    bool trains = program.getKind() == ProgramKind::Train;
    if (trains) {
      warnOfIdleRanks(program);
      if (stage() >= 1)
        moveStacksInSlices(program, solver, /*bothWays=*/stage() == 3);
      stored.placeFollowers(program, solver);
    }
    placeByZeroStage(axis, stored);
    SmallVector<Operation *> gathering;
    if (trains && stage() >= 1)
      gathering = splitUpdatesOfWholeParameters(program, stored, solver);
    stored.fixAccesses(program, solver);
    solver.spreadSplits(setsState);
    if (stage() >= 2)
      splitAccumulators(program, solver);
    sendOnlyNeededEntries(program, solver);
    solver.deferSums(setsState);
    llvm::for_each(gathering, [&](Operation *op) { solver.reopen(op); });

    auto isForced = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (setsState(user) || user->getNumResults() == 0)
        return false;
      ReadOp read = readBehind(use.get());
      return read ? holdsExperts(stored.of(read)) : solver.isOpen(user);
    };
    insertReshards(code, solver, {.isForced = isForced});
  }

  void warnOfIdleRanks(ProgramOp program) {
    int64_t batch = llvm::divideCeilSigned(program.getBatchSize(), microBatchesOf(program));
    int64_t sharers = 1;
    for (AxisAttr axis : meshOf(getOperation()))
      sharers *= axis.splitsInputs() ? axis.getRanks() : 1;
    if (sharers / ranks <= batch && batch < sharers)
      emitWarning(program.getLoc()) << "a batch of " << batch << " leaves some of " << sharers
                                    << " ranks without rows of their own";
  }

  /// From stage 2 no rank keeps a whole gradient, even if the update asks for no part of it.
  static void splitAccumulators(ProgramOp program, PlacementSolver &solver) {
    for (AccumulateOp op : program.getOps<AccumulateOp>()) {
      Placement part = splitForState(op.getType(), solver.getAxis());
      if (setsState(op) && isa<PendingAttr>(solver.placementOf(op.getTerm())))
        solver.fix(op, {{part}, {part}});
    }
    solver.spreadSplits(setsState);
  }

  /// From stage 1 each rank updates its own part of a parameter, even one that it keeps whole.
  /// Returns the ops that now ask for those parts, and that must be reopened to gather them.
  static SmallVector<Operation *> splitUpdatesOfWholeParameters(ProgramOp program,
                                                                const StoredState &stored,
                                                                PlacementSolver &solver) {
    SmallVector<Operation *> takers;
    for (WriteOp write : program.getOps<WriteOp>()) {
      StateOp state = stored.of(write);
      if ((!state.getTrainable() && state.getRole() != Role::Copy) ||
          isa<SplitAttr>(placementOf(state)))
        continue;
      Operation *taker = takers.emplace_back(takerOfUpdate(write));
      solver.fix(taker, {{splitForState(taker->getOperand(0).getType(), solver.getAxis())},
                         SmallVector<Placement, 1>(taker->getNumResults(), placementOf(state))});
    }
    return takers;
  }
};

} // namespace
} // namespace dtc
