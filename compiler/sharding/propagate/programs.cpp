#include "compiler/sharding/propagate/programs.h"

#include "compiler/analysis/row_groups.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// In each micro-batch; 0 without inputs.
int64_t rowsOf(ProgramOp program) {
  auto inputs = program.getOps<InputOp>();
  return inputs.empty() ? 0 : shapeOf(*inputs.begin()).front() / microBatchesOf(program);
}

void splitInputs(ProgramOp program, PlacementSolver &solver, DimPart part) {
  if (part.size > 1)
    for (InputOp input : program.getOps<InputOp>())
      solver.fix(input, {.results = {dist::SplitAttr::of(solver.getAxis(), part)}});
  solver.spreadSplits(runsModel);
}

} // namespace

SmallVector<ProgramOp> programsInOrder(ModuleOp module) {
  SmallVector<ProgramOp> programs = llvm::to_vector(module.getOps<ProgramOp>());
  std::ranges::stable_partition(
      programs, [](ProgramOp program) { return program.getKind() == ProgramKind::Train; });
  return programs;
}

bool setsState(Operation *op) {
  return phaseOf(op) == Phase::Update ||
         op->getParentOfType<ProgramOp>().getKind() == ProgramKind::Init;
}

void splitRows(ProgramOp program, PlacementSolver &solver) {
  const int64_t rows = rowsOf(program), size = rowGroupSize(program, rows);
  const int64_t ranks = solver.getAxis().getRanks();
  if (rows / size < ranks && size >= ranks)
    splitInputs(program, solver, {.size = size});
  else
    splitInputs(program, solver, {.size = rows / size, .stride = size});
}

void splitRowsIntoRuns(ProgramOp program, PlacementSolver &solver) {
  splitInputs(program, solver, {.size = rowsOf(program)});
}

} // namespace dtc
