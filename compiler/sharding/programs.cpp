#include "compiler/sharding/programs.h"

#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

SmallVector<ProgramOp> programsInOrder(ModuleOp module) {
  SmallVector<ProgramOp> programs = llvm::to_vector(module.getOps<ProgramOp>());
  std::ranges::stable_partition(
      programs, [](ProgramOp program) { return program.getName() == ProgramOp::kTrain; });
  return programs;
}

bool setsState(Operation *op) {
  return phaseOf(op->getLoc()) == Phase::Update ||
         op->getParentOfType<ProgramOp>().getName() == ProgramOp::kInit;
}

void splitRows(ProgramOp program, PlacementSolver &solver) {
  for (InputOp input : program.getOps<InputOp>())
    if (int64_t rows = shapeOf(input).front() / microBatchesOf(program); rows > 1)
      solver.fix(input, {.results = {dist::SplitAttr::of(solver.getAxis(), {.size = rows})}});
  solver.spreadSplits(runsModel);
}

} // namespace dtc
