#include "compiler/sharding/propagate/stored_state.h"

#include "compiler/sharding/propagate/insert_reshards.h"
#include "compiler/sharding/propagate/programs.h"
#include "compiler/sharding/propagate/weight_analysis.h"
#include "dialects/graph/copies.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

SplitAttr splitAlong(Type tensor, int64_t dim, AxisAttr axis) {
  return SplitAttr::of(axis, {.dim = dim, .size = cast<ShapedType>(tensor).getDimSize(dim)});
}

Placement splitForState(Type tensor, AxisAttr axis) {
  constexpr double kLittlePadding = 1.05;
  auto type = cast<RankedTensorType>(tensor);
  Placement best = ReplicatedAttr::get(axis.getContext());
  auto least = static_cast<double>(type.getNumElements());
  double share = least / static_cast<double>(axis.getRanks());
  for (int64_t dim : range(0, type.getRank())) {
    SplitAttr split = splitAlong(type, dim, axis);
    auto held = static_cast<double>(split.localType(type).getNumElements());
    if (held < least && least > share * kLittlePadding) {
      best = split;
      least = held;
    }
  }
  return best;
}

StoredState::StoredState(ModuleOp module) : states(module), masters(mastersIn(module)) {
  for (StateOp state : module.getOps<StateOp>())
    if (StateOp master = masterOf(state, states))
      for (StringRef axis : {kDataAxis, kExpertAxis, kTensorAxis})
        if (std::optional<int64_t> dim = pinnedDim(master, axis))
          pinDim(state, axis, *dim);
}

std::optional<int64_t> StoredState::zeroStageOf(StateOp state) const {
  // Only the update reads a master.
  if (state.getRole() == Role::Optimizer || masters.contains(state.getSymNameAttr()))
    return 1;
  return holdsWeights(state) ? std::optional(3) : std::nullopt;
}

void StoredState::place(StateOp state, Placement placement) {
  if (placed.insert(state).second)
    setPlacement(state, placement);
}

void StoredState::placeStacks(AxisAttr axis) {
  for (StateOp state : cast<ModuleOp>(states.getOp()).getOps<StateOp>())
    if (state.getMembers())
      place(state, state.getDistributed() ? splitAlong(state.getType(), 0, axis)
                                          : Placement(ReplicatedAttr::get(axis.getContext())));
}

void StoredState::fixAccesses(ProgramOp program, PlacementSolver &solver) const {
  for (DistributeOp deal : program.getOps<DistributeOp>()) {
    Placement entries = splitAlong(deal.getType(), 0, solver.getAxis());
    solver.fix(deal, {{entries}, {entries}});
  }
  for (ReadOp read : program.getOps<ReadOp>()) {
    if (!isPlaced(of(read)))
      continue;
    Placement placement = placementOf(of(read));
    solver.fix(read, {.results = {placement}});
    for (Operation *user : read->getUsers())
      if (isa<SplitAttr>(placement) && isa<MapOp>(user) && readBehind(user->getResult(0)))
        solver.fix(user, {{placement}, {placement}});
  }
  for (WriteOp write : program.getOps<WriteOp>())
    if (isPlaced(of(write)))
      solver.fix(write, {.operands = {placementOf(of(write))}});
}

void StoredState::placeFollowers(ProgramOp program, PlacementSolver &solver) {
  for (size_t known = 0; std::exchange(known, placed.size()) < placed.size();) {
    fixAccesses(program, solver);
    solver.spreadSplits(setsState);
    for (WriteOp write : program.getOps<WriteOp>())
      if (auto split = dyn_cast<SplitAttr>(solver.placementOf(write.getValue())))
        place(of(write), split);
  }
}

} // namespace dtc
