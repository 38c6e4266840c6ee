#include "compiler/sharding/propagate/propagation.h"

#include "compiler/sharding/propagate/borders.h"
#include "compiler/sharding/propagate/insert_reshards.h"
#include "compiler/sharding/seeds/seeds.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

std::optional<int64_t> AxisDescription::pinOf(StateOp state) const {
  // A parameter that is pinned to be no expert may still be sharded.
  std::optional<int64_t> dim;
  for (const std::string &kind : pins)
    if (dim.value_or(kNoDim) == kNoDim)
      dim = pinnedDim(state, kind);
  return dim;
}

bool setsState(Operation *op) {
  return phaseOf(op) == Phase::Update ||
         op->getParentOfType<ProgramOp>().getKind() == ProgramKind::Init;
}

static InlinedView viewWithCopies(ProgramOp program) {
  copyPerUse(program);
  return InlinedView(program);
}

/// The accumulators of gradients, and the ops by which earlier axes move what those have summed.
static DenseSet<Operation *> accumulatedGradients(const InlinedView &view) {
  DenseSet<Operation *> ops;
  for (Operation *op : view.ops()) {
    if (isa<AccumulateOp>(op)
            ? phaseOf(op) != Phase::Forward && typeOf(op->getResult(0)).getNumElements() > 1
            : isa<Mover, CollectiveOp>(op) && ops.contains(op->getOperand(0).getDefiningOp()))
      ops.insert(op);
  }
  return ops;
}

Propagation::Propagation(ProgramOp program, const AxisDescription &axis, StatePlacements &states)
    : program(program), axis(axis), states(states), view(viewWithCopies(program)),
      solver(view, axis.attribute) {
  if (axis.zero >= 2)
    accumulated = accumulatedGradients(view);
  for (const std::string &name : axis.seeds) {
    const Seed &seed = *findSeed(name);
    seed.decide(*this);
    if (seed.reach == Seed::Reach::Model)
      solver.spreadSplits([&](Operation *op) { return !followsState(op); });
    else if (seed.reach == Seed::Reach::Update)
      spreadThroughUpdate();
  }
  solver.deferReductions([&](Operation *op) { return followsState(op); });
  solver.dropHints();
}

void Propagation::insertReshards(bool marksForced) && {
  placeBorders(program, view, solver);
  auto warns = [&](OpOperand &use) { return isForced(use); };
  ReshardOptions options = {.regathers = regathers};
  if (marksForced)
    options.isForced = warns;
  dtc::insertReshards(program, view, solver, options);
}

bool Propagation::trains() const { return ProgramOp(program).getKind() == ProgramKind::Train; }

bool Propagation::followsState(Operation *op) const {
  return setsState(op) || accumulated.contains(op);
}

const LayerAnalysis &Propagation::layers() {
  return knownLayers ? *knownLayers : knownLayers.emplace(program);
}

ArrayRef<DimPart> Propagation::rowsOf(Value value) {
  if (!knownRows) {
    const DimPart groups = InputRows(program, rowsPerMicroBatch(program)).groups();
    knownRows = groups.size > 1 ? followRows(program, groups) : PartsByTensor();
  }
  return partsOf(*knownRows, value);
}

/// Fixes the ops whose placement is given: the reads and the writes of the states that are placed,
/// and each graph.distribute.
void Propagation::fixAccesses() {
  for (Operation *op : view.ops()) {
    if (auto read = dyn_cast<ReadOp>(op); read && solver.isOpen(op)) {
      StateOp state = states.of(read);
      if (states.isPlaced(state))
        solver.fix(read, {.results = {placementOf(state)}});
    } else if (auto write = dyn_cast<WriteOp>(op); write && solver.isOpen(op)) {
      StateOp state = states.of(write);
      if (states.isPlaced(state))
        solver.fix(write, {.operands = {placementOf(state)}});
    } else if (auto distribute = dyn_cast<DistributeOp>(op)) {
      Placement entries = splitAlong(distribute.getType(), 0, axis.attribute);
      solver.fix(op, {{entries}, {entries}});
    } else if (isa<MapOp>(op) && readBehind(op->getResult(0))) {
      if (Placement held = solver.placementOf(op->getOperand(0)); isa<SplitAttr>(held))
        solver.fix(op, {{held}, {held}});
    }
  }
}

/// Spreads the splits of the placed states through the update. In training, a state whose new value
/// comes out split is placed so too. So a parameter's moments lie where it does, whatever their
/// shape.
void Propagation::spreadThroughUpdate() {
  const SmallVector<WriteOp> writes = trains() ? view.opsOf<WriteOp>() : SmallVector<WriteOp>();
  for (size_t known = 0; std::exchange(known, states.countPlaced()) < states.countPlaced();) {
    fixAccesses();
    solver.spreadSplits([&](Operation *op) { return followsState(op); });
    for (WriteOp write : writes)
      if (auto split = dyn_cast<SplitAttr>(solver.placementOf(write.getValue())))
        states.place(states.of(write), split);
  }
}

bool Propagation::isForced(OpOperand &use) {
  Operation *user = use.getOwner();
  const Value value = solver.sourceOf(use.get());
  ReadOp read = readBehind(value);
  if (followsState(user) || user->getNumResults() == 0 ||
      gatheredByLayers.contains(value.getDefiningOp()) ||
      (read && !states.isPlacedForCompute(states.of(read))))
    return false;
  return solver.isOpen(user) || layers().isWeight(value);
}

} // namespace dtc
