#include "compiler/batch/contributions.h"

#include "compiler/batch/micro_axis.h"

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

/// A copy of x's op, with other operands.
Tensor redo(Tensor x, ValueRange operands) {
  Operation *copy = x.builder().clone(*x.value().getDefiningOp());
  copy->setOperands(operands);
  return x.wrap(copy->getResult(cast<OpResult>(x.value()).getResultNumber()));
}

Builder builderAfter(Value value) {
  Builder b(originOf(value), value.getContext());
  b.setInsertionPointAfterValue(value);
  return b;
}

} // namespace

Contributions::Contributions(ProgramOp program, const RowAnalysis &rows)
    : rows(rows), batchSize(program.getBatchSize()), count(microBatchesOf(program)) {
  const LayerAnalysis layers(program);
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
    if (isa<CountOp>(op))
      continue;
    if (isa<AccumulateOp>(op) || comesFrom(normalised))
      normalised.insert(&op);
    if (!isa<AccumulateOp>(op) && !layers.isLayer(&op) &&
        (comesFrom(fromSums) || reductionOverRows(&op)))
      fromSums.insert(&op);
  }
}

bool Contributions::mixesSums(Operation *op) const {
  return normalised.contains(op) && llvm::any_of(op->getOperands(), [&](Value operand) {
           return fromSums.contains(operand.getDefiningOp());
         });
}

Value Contributions::localOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (!normalised.contains(op))
    return value;
  if (auto normaliser = dyn_cast<AccumulateOp>(op))
    return localOf(normaliser.getTerm());
  if (!locals.contains(value)) {
    Builder b = builderAfter(value);
    Value found = redo({b, value},
                       llvm::map_to_vector(op->getOperands(), [&](Value x) { return localOf(x); }));
    locals[value] = found;
  }
  return locals.at(value);
}

Contributions::Contribution Contributions::averaged(Tensor x) {
  const Value local = localOf(x);
  x.builder().setInsertionPointAfterValue(local);
  return {x.wrap(local) / static_cast<double>(count), /*growsWithRows=*/false, /*isExact=*/false};
}

std::optional<Reduction> Contributions::reductionOverRows(Operation *op) const {
  SmallVector<Cut> cuts = rows.reductionsOverRows(op);
  return cuts.empty() || !rows.rowsOf(op->getResult(0)).empty() ? std::nullopt
                                                                : cuts.front().reduction;
}

bool Contributions::dividesByRows(Operation *op) const {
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

Contributions::Contribution Contributions::contribution(Value value) {
  if (!contributions.contains(value)) {
    Builder b = builderAfter(value);
    Contribution found = findContribution({b, value});
    contributions[value] = found;
  }
  return contributions.at(value);
}

Contributions::Contribution Contributions::findContribution(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  auto micro = static_cast<double>(count);
  if (!varying.contains(op))
    return {x.wrap(wholeOf(x)) / micro};
  if (reductionOverRows(op) == Reduction::Sum)
    return mixesSums(op) ? averaged(x) : Contribution{x, /*growsWithRows=*/true};
  auto varies = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return varying.contains(operand.getDefiningOp()); });
  if (!isLinearIn(op, varies))
    llvm::fill(varies, true);
  if (!rows.rowsOf(x).empty() || !isLinearIn(op, varies))
    return averaged(x);

  SmallVector<Value> operands;
  bool hasSum = false, hasCount = false, isExact = true, usesWholeBatch = false;
  for (auto [operand, isPart] : llvm::zip_equal(op->getOperands(), varies)) {
    if (isPart && !isa<FloatType>(typeOf(operand).getElementType()) &&
        !contribution(operand).growsWithRows)
      return averaged(x);
    operands.push_back(isPart ? contribution(operand).value : wholeOf(operand));
    hasSum |= isPart && contribution(operand).growsWithRows;
    isExact &= !isPart || contribution(operand).isExact;
    hasCount |= !isPart && !numberIn(operand);
    usesWholeBatch |= !isPart && (normalised.contains(operand.getDefiningOp()) ||
                                  counting.contains(operand.getDefiningOp()));
  }
  const bool isMean = hasSum && dividesByRows(op);
  if (!isExact && (usesWholeBatch || isMean))
    return averaged(x);
  Tensor result = redo(x, operands);
  return {isMean ? result / micro : result, hasSum && !hasCount && !isMean, isExact};
}

Value Contributions::wholeOf(Value value) {
  if (!wholes.contains(value)) {
    Builder b = builderAfter(value);
    Value found = findWhole({b, value});
    wholes[value] = found;
  }
  return wholes.at(value);
}

Value Contributions::findWhole(Tensor x) {
  Operation *op = x.value().getDefiningOp();
  auto micro = static_cast<double>(count);
  if (!varying.contains(op) && !counting.contains(op))
    return x;
  if (isa<CountOp>(op))
    return x * micro;
  if (varying.contains(op)) {
    if (std::optional<Reduction> reduction = reductionOverRows(op)) {
      const Value term = mixesSums(op) ? localOf(x) : x.value();
      x.builder().setInsertionPointAfterValue(term);
      return accumulate(*reduction, x.wrap(term));
    }
    auto hasRows = [&](Value operand) { return !rows.rowsOf(operand).empty(); };
    if (isa<InputOp, IterationOp, CarriedOp>(op) || llvm::any_of(op->getOperands(), hasRows))
      return convert(
          accumulate(Reduction::Sum, x.isFloat() ? x : convert(x, x.builder().getF32Type())) /
              micro,
          x.elementType());
  }
  Tensor result = redo(
      x, llvm::map_to_vector(op->getOperands(), [&](Value operand) { return wholeOf(operand); }));
  auto growsWithRows = [&](Value operand) {
    return varying.contains(operand.getDefiningOp()) && contribution(operand).growsWithRows;
  };
  return dividesByRows(op) && llvm::any_of(op->getOperands(), growsWithRows) ? result / micro
                                                                             : result;
}

} // namespace dtc
