#include "compiler/sharding/seeds/seeds.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

void splitRows(Propagation &step, DimPart part) {
  if (part.size > 1)
    for (InputOp input : step.program.getOps<InputOp>())
      step.solver.fix(input, {.results = {SplitAttr::of(step.axis.attribute, part)}});
}

/// How many micro-batches the step or the evaluation that writes `state` has.
int64_t microBatchesOfWriter(StateOp state) {
  auto writesIt = [&](WriteOp write) { return write.getState() == state.getSymName(); };
  for (ProgramOp program : state.getParentOp().getOps<ProgramOp>())
    if (program.getKind() != ProgramKind::Init && llvm::any_of(program.getOps<WriteOp>(), writesIt))
      return microBatchesOf(program);
  return 1;
}

/// Unequal micro-batches have no such split, and then all ranks keep all rows.
void placeCarriedState(Propagation &step) {
  for (StateOp state : step.states.all()) {
    if (!state.getPerRow())
      continue;
    const int64_t count = microBatchesOfWriter(state);
    const int64_t rows = cast<ShapedType>(state.getType()).getDimSize(0);
    if (rows > count && rows % count == 0)
      step.states.place(state, SplitAttr::of(step.axis.attribute, {.size = rows / count}));
  }
}

} // namespace

void splitInputs(Propagation &step) {
  const AxisAttr axis = step.axis.attribute;
  const int64_t dim = axis.getInputDim();
  if (dim == 0) {
    const InputRows rows(step.program, rowsPerMicroBatch(step.program));
    const bool splitsGroups =
        rows.groups().size < axis.getRanks() && rows.groupSize >= axis.getRanks();
    splitRows(step, splitsGroups ? rows.members() : rows.groups());
    return placeCarriedState(step);
  }
  for (InputOp input : step.program.getOps<InputOp>())
    if (dim > 0 && dim < input.getType().getRank() && input.getType().getDimSize(dim) > 1)
      step.solver.fix(input, {.results = {splitAlong(input.getType(), dim, axis)}});
}

void splitInputsIntoRuns(Propagation &step) {
  splitRows(step, {.size = rowsPerMicroBatch(step.program)});
}

} // namespace dtc
