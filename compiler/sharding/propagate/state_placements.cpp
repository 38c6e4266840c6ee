#include "compiler/sharding/propagate/state_placements.h"

#include "dialects/graph/calls.h"
#include "dialects/graph/copies.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

SplitAttr splitAlong(Type tensor, int64_t dim, AxisAttr axis) {
  return SplitAttr::of(axis, {.dim = dim, .size = cast<ShapedType>(tensor).getDimSize(dim)});
}

StatePlacements::StatePlacements(ModuleOp module)
    : table(module), states(llvm::to_vector(module.getOps<StateOp>())),
      representatives(representativesOfStates(module)) {
  for (StateOp state : states) {
    if (StringAttr representative = representatives.lookup(state.getSymNameAttr()))
      instances[representative].push_back(state);
    if (StateOp master = masterOf(state, table))
      for (StringRef kind : {kDataAxis, kExpertAxis, kTensorAxis})
        if (std::optional<int64_t> dim = pinnedDim(master, kind))
          pinDim(state, kind, *dim);
  }
}

SmallVector<StateOp> StatePlacements::instancesOf(StateOp state) const {
  StringAttr representative = representatives.lookup(state.getSymNameAttr());
  return representative ? instances.at(representative) : SmallVector<StateOp>{state};
}

void StatePlacements::place(StateOp state, Placement placement) {
  if (isPlaced(state))
    return;
  for (StateOp instance : instancesOf(state)) {
    placed.insert(instance);
    setPlacement(instance, placement);
  }
}

void StatePlacements::placeForCompute(StateOp state, Placement placement) {
  if (!isPlaced(state))
    forCompute.insert_range(instancesOf(state));
  place(state, placement);
}

} // namespace dtc
