#include "compiler/accumulation/shares.h"

#include "compiler/accumulation/micro_axis.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

bool isMap(Operation *op, Function function) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == function;
}

std::optional<double> numberIn(Value value) {
  while (isMap(value.getDefiningOp(), Function::Cast) || value.getDefiningOp<BroadcastOp>())
    value = value.getDefiningOp()->getOperand(0);
  std::optional<Number> number = matchSplat(value);
  return number ? std::optional(number->real + static_cast<double>(number->integer)) : std::nullopt;
}

bool isLinear(Operation *op, ArrayRef<bool> operands) {
  if (isMap(op, Function::Cast) || isMap(op, Function::Detach) || isMap(op, Function::Ratio) ||
      isa<BroadcastOp, LayerOp>(op))
    return isa<FloatType>(typeOf(op->getResult(0)).getElementType()) && operands.front() &&
           !llvm::is_contained(operands.drop_front(), true);
  auto shardable = dyn_cast<Shardable>(op);
  return shardable && shardable.carriesPendingSum(operands);
}

/// A copy of x's op, with other operands.
Tensor redo(Tensor x, ValueRange operands) {
  Operation *copy = x.builder().clone(*x.value().getDefiningOp());
  copy->setOperands(operands);
  return x.wrap(copy->getResult(cast<OpResult>(x.value()).getResultNumber()));
}

Builder builderAfter(Value value) {
  Builder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  return b;
}

} // namespace

Shares::Shares(ProgramOp program, const RowAnalysis &rows)
    : rows(rows), batchSize(program.getBatchSize()), count(microBatchesOf(program)) {
  for (Operation &op : *program.getBody()) {
    auto comesFrom = [&](const DenseSet<Operation *> &ops) {
      return llvm::any_of(op.getOperands(),
                          [&](Value x) { return ops.contains(x.getDefiningOp()); });
    };
    if (auto counted = dyn_cast<CountOp>(op)) {
      if (rows.rowPartsIn(counted) > 0)
        counting.insert(&op);
    } else if (isa<InputOp, IterationOp, CarriedOp>(op) ||
               (!isa<AccumulateOp, CarryOp>(op) && comesFrom(varying))) {
      varying.insert(&op);
    } else if (comesFrom(counting)) {
      counting.insert(&op);
    }
  }
}

std::optional<Reduction> Shares::reductionOverRows(Operation *op) const {
  SmallVector<Cut> cuts = rows.reductionsOverRows(op);
  return cuts.empty() || !rows.rowsOf(op->getResult(0)).empty() ? std::nullopt
                                                                : cuts.front().reduction;
}

bool Shares::dividesByRows(Operation *op) const {
  std::optional<double> divisor;
  if (isMap(op, Function::Div))
    divisor = numberIn(op->getOperand(1));
  else if (isMap(op, Function::Mul))
    for (Value operand : op->getOperands())
      if (std::optional<double> factor = numberIn(operand))
        divisor = 1 / *factor;
  double multiple = std::abs(divisor.value_or(0)) / static_cast<double>(batchSize);
  double whole = std::round(multiple);
  return whole >= 1 && std::isfinite(whole) && std::abs(multiple - whole) <= 1e-6 * whole;
}

Shares::Share Shares::share(Value value) {
  if (!shares.contains(value)) {
    Builder b = builderAfter(value);
    Share found = findShare({b, value});
    shares[value] = found;
  }
  return shares.at(value);
}

Shares::Share Shares::findShare(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  auto micro = static_cast<double>(count);
  if (!varying.contains(op))
    return {x.wrap(wholeOf(x)) / micro};
  if (reductionOverRows(op) == Reduction::Sum)
    return {x, /*isTotal=*/true};
  auto isShared = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return varying.contains(operand.getDefiningOp()); });
  if (!isLinear(op, isShared))
    llvm::fill(isShared, true);
  if (!rows.rowsOf(x).empty() || !isLinear(op, isShared))
    return {x / micro};

  SmallVector<Value> operands;
  bool hasTotal = false, hasCount = false;
  for (auto [operand, isPart] : llvm::zip_equal(op->getOperands(), isShared)) {
    if (isPart && !isa<FloatType>(typeOf(operand).getElementType()) && !share(operand).isTotal)
      return {x / micro};
    operands.push_back(isPart ? share(operand).value : wholeOf(operand));
    hasTotal |= isPart && share(operand).isTotal;
    hasCount |= !isPart && !numberIn(operand);
  }
  Tensor result = redo(x, operands);
  if (hasTotal && dividesByRows(op))
    return {result / micro};
  return {result, hasTotal && !hasCount};
}

Value Shares::wholeOf(Value value) {
  if (!wholes.contains(value)) {
    Builder b = builderAfter(value);
    Value found = findWhole({b, value});
    wholes[value] = found;
  }
  return wholes.at(value);
}

Value Shares::findWhole(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  auto micro = static_cast<double>(count);
  if (!varying.contains(op) && !counting.contains(op))
    return x;
  if (isa<CountOp>(op))
    return x * micro;
  if (varying.contains(op)) {
    if (std::optional<Reduction> reduction = reductionOverRows(op))
      return accumulate(*reduction, x);
    auto hasRows = [&](Value operand) { return !rows.rowsOf(operand).empty(); };
    if (isa<InputOp, IterationOp, CarriedOp>(op) || llvm::any_of(op->getOperands(), hasRows))
      return convert(
          accumulate(Reduction::Sum, x.isFloat() ? x : convert(x, x.builder().getF32Type())) /
              micro,
          x.elementType());
  }
  Tensor result = redo(
      x, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return wholeOf(operand); }));
  auto isTotal = [&](Value operand) {
    return varying.contains(operand.getDefiningOp()) && share(operand).isTotal;
  };
  return dividesByRows(op) && llvm::any_of(op->getOperands(), isTotal) ? result / micro : result;
}

} // namespace dtc
