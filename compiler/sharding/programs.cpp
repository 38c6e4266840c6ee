#include "compiler/sharding/programs.h"

#include "compiler/sharding/parts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

#include <numeric>

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// How many positions of `part` must stay together for it to lie in one dimension of the result.
int64_t bundleFor(ReshapeOp op, DimPart part) {
  const int64_t stride = part.stride * product(shapeOf(op.getInput()).drop_front(part.dim + 1));
  for (int64_t inner = op.getType().getNumElements(); int64_t length : shapeOf(op)) {
    inner /= length;
    const int64_t bundle = std::lcm(inner, stride) / stride;
    if (bundle < part.size && part.size % bundle == 0)
      return bundle;
  }
  return 1;
}

/// Follows a part of the inputs to the first reshape that it could pass only in bundles.
int64_t firstBundle(ProgramOp program, DimPart ofInputs) {
  DenseMap<Value, DimPart> parts;
  for (Operation &op : *program.getBody()) {
    if (isa<InputOp>(op))
      parts[op.getResult(0)] = ofInputs;
    for (OpOperand &operand : op.getOpOperands()) {
      auto found = parts.find(operand.get());
      if (found == parts.end())
        continue;
      if (std::optional<Cut> cut = cutThrough(&op, operand.getOperandNumber(), found->second)) {
        for (OpResult result : op.getResults())
          if (auto part = cut->parts[op.getNumOperands() + result.getResultNumber()])
            parts[result] = *part;
        break;
      }
      if (auto reshape = dyn_cast<ReshapeOp>(op))
        if (int64_t bundle = bundleFor(reshape, found->second); bundle > 1)
          return bundle;
    }
  }
  return 1;
}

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
      programs, [](ProgramOp program) { return program.getName() == ProgramOp::kTrain; });
  return programs;
}

bool setsState(Operation *op) {
  return phaseOf(op->getLoc()) == Phase::Update ||
         op->getParentOfType<ProgramOp>().getName() == ProgramOp::kInit;
}

int64_t rowGroupSize(ProgramOp program, int64_t rows) {
  int64_t size = 1;
  for (int64_t bundle = 0; bundle != 1 && size < rows; size *= bundle)
    bundle = firstBundle(program, {.size = rows / size, .stride = size});
  return size;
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
