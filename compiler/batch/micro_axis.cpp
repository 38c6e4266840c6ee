#include "compiler/batch/micro_axis.h"

#include "compiler/sharding/partition/partition.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

namespace {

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

void interpose(Value value, function_ref<Tensor(Tensor)> change) {
  auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  Builder b(originOf(value), value.getContext());
  b.setInsertionPointAfterValue(value);
  Value changed = change({b, value});
  for (OpOperand *use : uses)
    use->set(changed);
}

bool isLinearIn(Operation *op, ArrayRef<bool> operands) {
  auto map = dyn_cast<MapOp>(op);
  const bool followsFirst =
      map ? llvm::is_contained({Function::Cast, Function::Detach, Function::Ratio},
                               map.getFunction())
          : isa<BroadcastOp, LayerOp>(op);
  if (followsFirst)
    return isa<FloatType>(typeOf(op->getResult(0)).getElementType()) && operands.front() &&
           !llvm::is_contained(operands.drop_front(), true);
  auto shardable = dyn_cast<Shardable>(op);
  return shardable && shardable.carriesPendingSum(operands);
}

MicroAxis::MicroAxis(ProgramOp program, int64_t count)
    : axis{.attribute = AxisAttr::get(program.getContext(), "micro_batch", count, /*inputDim=*/0),
           .seeds = {"input-runs", "gradient-sums"}},
      states(program.getParentOp()), step(program, axis, states) {}

void MicroAxis::cut() && {
  ProgramOp program = step.program;
  std::move(step).insertReshards(/*marksForced=*/false);
  partition(program);
  const std::string rank = rankScalarName(axis.attribute);
  for (Operation *op : opsInOrder(program)) {
    auto collective = dyn_cast<CollectiveOp>(op);
    auto scalar = dyn_cast<ScalarOp>(op);
    if (!collective && (!scalar || scalar.getName() != rank))
      continue;
    Builder b(originOf(op), op);
    op->getResult(0).replaceAllUsesWith(
        collective ? exchangeInSequence(collective, {b, op->getOperand(0)}) : iteration(b));
    op->erase();
  }
  widenInputs(program, axis.attribute.getRanks());
  setMicroBatches(program, axis.attribute.getRanks());
}

} // namespace dtc
