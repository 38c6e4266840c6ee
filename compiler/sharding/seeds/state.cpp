// Pins and ZeRO. Both only say where state lies; the gathers and the reduce-scatters follow from
// that.
#include "compiler/sharding/seeds/seeds.h"
#include "dialects/graph/copies.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

/// Splits the first dimension that wastes little on padding: the earlier the dimension, the less
/// rearranging a gather needs.
Placement splitForStorage(Type tensor, AxisAttr axis) {
  constexpr double kLittlePadding = 1.05;
  auto type = cast<RankedTensorType>(tensor);
  Placement best = ReplicatedAttr::get(axis.getContext());
  auto least = static_cast<double>(type.getNumElements());
  double ideal = least / static_cast<double>(axis.getRanks());
  for (int64_t dim : range(0, type.getRank())) {
    SplitAttr split = splitAlong(type, dim, axis);
    auto held = static_cast<double>(split.localType(type).getNumElements());
    if (held < least && least > ideal * kLittlePadding) {
      best = split;
      least = held;
    }
  }
  return best;
}

bool isShardedAt(int64_t stage, StateOp state, const DenseSet<StringAttr> &masters) {
  // Only the update reads a master, so it counts as the optimizer's.
  if (state.getRole() == Role::Optimizer || masters.contains(state.getSymNameAttr()))
    return stage >= 1;
  return holdsWeights(state) && stage >= 3;
}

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

/// Asks for a part of each whole parameter's new value, so that its update is split. That is only a
/// hint: in the end the taker needs the whole value again, which is therefore gathered.
void splitUpdatesOfWholeParameters(Propagation &step) {
  for (WriteOp write : step.view.opsOf<WriteOp>()) {
    StateOp state = step.states.of(write);
    if ((!state.getTrainable() && state.getRole() != Role::Copy) ||
        isa<SplitAttr>(placementOf(state)))
      continue;
    Operation *taker = takerOfUpdate(write);
    step.solver.hint(taker,
                     {{splitForStorage(taker->getOperand(0).getType(), step.axis.attribute)},
                      SmallVector<Placement, 1>(taker->getNumResults(), placementOf(state))});
  }
}

} // namespace

void placePinnedState(Propagation &step) {
  const Placement whole = ReplicatedAttr::get(step.program.getContext());
  for (StateOp state : step.states.all())
    if (std::optional<int64_t> dim = step.axis.pinOf(state))
      step.states.place(
          state, *dim == kNoDim ? whole : splitAlong(state.getType(), *dim, step.axis.attribute));
}

void placeStateByStage(Propagation &step) {
  const Placement whole = ReplicatedAttr::get(step.program.getContext());
  const DenseSet<StringAttr> masters = mastersIn(step.program.getParentOp());
  for (StateOp state : step.states.all())
    if (!step.states.isPlaced(state))
      step.states.place(state, isShardedAt(step.axis.zero, state, masters)
                                   ? splitForStorage(state.getType(), step.axis.attribute)
                                   : whole);
  if (step.axis.zero >= 1 && step.trains())
    splitUpdatesOfWholeParameters(step);
}

void splitAccumulators(Propagation &step) {
  for (AccumulateOp op : step.view.opsOf<AccumulateOp>()) {
    Placement part = splitForStorage(op.getType(), step.axis.attribute);
    if (step.followsState(op) && isa<PendingAttr>(step.solver.placementOf(op.getTerm())))
      step.solver.fix(op, {{part}, {part}});
  }
}

} // namespace dtc
