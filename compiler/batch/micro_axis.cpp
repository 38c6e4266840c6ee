#include "compiler/batch/micro_axis.h"

#include "compiler/sharding/partition/partition.h"
#include "compiler/sharding/propagate/insert_reshards.h"
#include "compiler/sharding/propagate/programs.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

namespace {

bool isOneNumber(Operation *op) {
  return op->getNumResults() == 1 && typeOf(op->getResult(0)).getNumElements() == 1;
}

Tensor exchangeInSequence(CollectiveOp op, Tensor x) {
  int64_t count = op.getAxis().getRanks();
  auto ownEntry = [](Tensor all) { return gather(all, iteration(all.builder()), /*batchDims=*/0); };
  Reduction reduction = op.getReduction().value_or(Reduction::Sum);
  switch (op.getKind()) {
  case CollectiveKind::AllReduce:
    return accumulate(reduction, x);
  case CollectiveKind::AllGather:
    return stackMicroBatches(x, count);
  case CollectiveKind::ReduceScatter:
    return ownEntry(accumulate(reduction, x));
  case CollectiveKind::AllToAll:
    return ownEntry(transpose(stackMicroBatches(x, count), join({{1, 0}, range(2, x.rank() + 1)})));
  }
  llvm_unreachable("every kind has a case");
}

} // namespace

void widenInputs(ProgramOp program, int64_t count) {
  for (InputOp input : llvm::to_vector(program.getOps<InputOp>())) {
    Builder b(originOf(input), input);
    Dims shape(shapeOf(input));
    shape.front() *= count;
    Tensor all(b, InputOp::create(b, input.getType().clone(shape), input.getName()));
    input.replaceAllUsesWith(currentRows(all, count).value());
    input.erase();
  }
}

Ancestry::Ancestry(ProgramOp program) {
  SymbolTable states(program->getParentOp());
  for (Operation &op : *program.getBody()) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      Role role = states.lookup<StateOp>(read.getState()).getRole();
      if (role == Role::Parameter || role == Role::Copy)
        fromParameters.insert(&op);
    }
    if (bringsRows(&op))
      fromInputs.insert(&op);
    for (Value operand : op.getOperands())
      for (DenseSet<Operation *> *descendants : {&fromParameters, &fromInputs})
        if (!isa<CountOp>(op) && descendants->contains(operand.getDefiningOp()))
          descendants->insert(&op);
    if (isOneNumber(&op) && appliesParameters(&op))
      scales.insert(&op);
  }
}

bool Ancestry::appliesParameters(Operation *op) const {
  return fromInputs.contains(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
           Operation *source = operand.getDefiningOp();
           return scales.contains(source) ||
                  (hasParameters(source) && !fromInputs.contains(source));
         });
}

bool Ancestry::isLayer(Operation *op) const {
  return phaseOf(op) == Phase::Forward && op->getNumResults() > 0 && !isOneNumber(op) &&
         appliesParameters(op);
}

MicroAxis::MicroAxis(ProgramOp program, int64_t count)
    : program(program), axis(AxisAttr::get(program.getContext(), "micro_batch", count, 0)),
      solver(*program.getBody(), axis) {
  copyPerUse(*program.getBody());
  splitRowsIntoRuns(program, solver);
  // A tied weight has one accumulator. A metric's quotient would have to wait for its divisor.
  solver.deferSums([](Operation *op) { return phaseOf(op) == Phase::Backward; });
}

Operation *MicroAxis::findCoupling() const {
  // Enough for the root of a variance: the mean, the variance, and the gradient of the mean.
  constexpr int kMostEarlierLoops = 3;
  // For each op, what it needs of all the micro-batches.
  struct Needs {
    /// An ancestor whose result it needs, and one that takes learned rows from all of them.
    Operation *any = nullptr, *learnedRows = nullptr;
    /// The longest chain of learned totals. Each takes a pass through the model.
    int loops = 0;
  };
  Ancestry ancestry(program);
  auto isWhole = llvm::IsaPred<ReplicatedAttr>;
  DenseMap<Operation *, Needs> known;
  for (Operation &op : *ProgramOp(program).getBody()) {
    bool isCut = false;
    Needs own;
    for (OpOperand &operand : op.getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      Needs needs = known.lookup(source);
      Placement held = solver.placementOf(operand.get()), demand = solver.demandOf(operand);
      if (held != demand && !isWhole(held)) {
        const bool isTotal = isa<PendingAttr>(held);
        if (!needs.any)
          needs.any = isTotal ? source : &op;
        if (ancestry.hasParameters(source) && isTotal)
          ++needs.loops;
        else if (ancestry.hasParameters(source) && !needs.learnedRows)
          needs.learnedRows = &op;
      }
      own = {own.any ? own.any : needs.any, own.learnedRows ? own.learnedRows : needs.learnedRows,
             std::max(own.loops, needs.loops)};
      isCut |= !isWhole(demand);
    }
    if (isCut && own.learnedRows)
      return own.learnedRows;
    if (own.any && (ancestry.isLayer(&op) || (isCut && own.loops > kMostEarlierLoops)))
      return own.any;
    known[&op] = own;
  }
  return nullptr;
}

void MicroAxis::cut() && {
  Block &code = *program.getBody();
  insertReshards(code, solver);
  partition(code);
  for (Operation &op : llvm::make_early_inc_range(code)) {
    Builder b(originOf(&op), &op);
    Value replacement;
    if (auto collective = dyn_cast<CollectiveOp>(op))
      replacement = exchangeInSequence(collective, {b, op.getOperand(0)});
    if (auto scalar = dyn_cast<ScalarOp>(op); scalar && scalar.getName() == rankScalarName(axis))
      replacement = iteration(b);
    if (replacement) {
      op.getResult(0).replaceAllUsesWith(replacement);
      op.erase();
    }
  }
  widenInputs(program, axis.getRanks());
  setMicroBatches(program, axis.getRanks());
}

} // namespace dtc
