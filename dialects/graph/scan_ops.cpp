// What a graph.scan means, and how it is simplified. scan_cut.cpp says how it is split.
#include "dialects/graph/scan.h"

using namespace mlir;

namespace dtc::graph {
namespace {

bool hasSteps(Type type, int64_t steps) {
  const DimsRef shape = cast<RankedTensorType>(type).getShape();
  return !shape.empty() && shape.front() == steps;
}

/// Makes the body read each distinct input, and the users each distinct stack, under one number.
bool mergeDuplicates(ScanOp op, RewriterBase &rewriter) {
  bool hasChanged = false;
  for (ArgumentOp argument : bodyOf(op).getOps<ArgumentOp>()) {
    const int64_t index = argument.getIndex();
    for (int64_t earlier = op.getCarried(); earlier < index; ++earlier) {
      if (op->getOperand(earlier) == inputOf(argument) &&
          op.isSliced(earlier) == op.isSliced(index)) {
        rewriter.modifyOpInPlace(argument, [&] { argument.setIndex(earlier); });
        hasChanged = true;
        break;
      }
    }
  }
  DenseMap<Value, Value> stacks;
  for (auto [result, step] : llvm::drop_begin(
           llvm::zip_equal(op.getResults(), yieldOf(op).getValues()), op.getCarried())) {
    auto argument = step.getDefiningOp<ArgumentOp>();
    const Value whole = argument && isSliced(argument) ? inputOf(argument) : Value(result);
    const Value first = stacks.try_emplace(step, whole).first->second;
    if (first != result && !result.use_empty()) {
      rewriter.replaceAllUsesWith(result, first);
      hasChanged = true;
    }
  }
  return hasChanged;
}

/// What the used results depend on. A carried value that only feeds itself is not among it.
struct Liveness {
  explicit Liveness(ScanOp op) : inputs(op->getNumOperands()), results(op->getNumResults()) {
    SmallVector<Value> pending;
    auto need = [&](int64_t result) {
      results.set(result);
      if (!op.isStacked(result))
        inputs.set(result);
      pending.push_back(yieldOf(op).getValues()[result]);
    };
    for (OpResult result : op.getResults())
      if (!result.use_empty())
        need(result.getResultNumber());
    while (!pending.empty()) {
      Operation *source = pending.pop_back_val().getDefiningOp();
      if (!ops.insert(source).second)
        continue;
      llvm::append_range(pending, source->getOperands());
      if (auto argument = dyn_cast<ArgumentOp>(source)) {
        inputs.set(argument.getIndex());
        if (isCarried(argument))
          need(argument.getIndex());
      }
    }
  }

  BitVector inputs, results;
  DenseSet<Operation *> ops;
};

/// How many of the first `count` flags are set.
int64_t countBefore(const BitVector &flags, int64_t count) {
  return llvm::count_if(flags.set_bits(), [&](int64_t bit) { return bit < count; });
}

SmallVector<Value> flagged(ValueRange values, const BitVector &flags) {
  return llvm::map_to_vector(flags.set_bits(), [&](unsigned bit) { return values[bit]; });
}

} // namespace

RankedTensorType stepTypeOf(Type stacked) {
  auto type = cast<RankedTensorType>(stacked);
  return type.clone(type.getShape().drop_front());
}

RankedTensorType stackedTypeOf(Type step, int64_t steps) {
  auto type = cast<RankedTensorType>(step);
  return type.clone(join({{steps}, type.getShape()}));
}

bool isSliced(ArgumentOp argument) {
  auto scan = dyn_cast<ScanOp>(argument->getParentOp());
  return scan && scan.isSliced(argument.getIndex());
}

LogicalResult ScanOp::verifyRegions() {
  Block &body = bodyOf(*this);
  const int64_t inputs = getNumOperands(), results = getNumResults();
  if (getSteps() < 1)
    return emitOpError("needs at least one step");
  if (getCarried() < 0 || getSliced() < 0 || getCarried() + getSliced() > inputs ||
      getCarried() > results ||
      getInputs().take_front(getCarried()).getTypes() !=
          getResults().take_front(getCarried()).getTypes())
    return emitOpError("needs an input and a result of one type for each carried value, and then "
                       "its sliced inputs");
  for (Value input : getInputs().slice(getCarried(), getSliced()))
    if (!hasSteps(input.getType(), getSteps()))
      return emitOpError("needs an entry for each step in a sliced input");
  if (body.getNumArguments() > 0)
    return emitOpError("takes its arguments through graph.argument");
  if (!llvm::hasSingleElement(body.getOps<YieldOp>()) ||
      std::ssize(yieldOf(*this).getValues()) != results)
    return emitOpError("needs one graph.yield, with a value for each result");
  for (auto [index, result, step] : llvm::enumerate(getResults(), yieldOf(*this).getValues()))
    if (result.getType() !=
        (isStacked(index) ? stackedTypeOf(step.getType(), getSteps()) : typeOf(step)))
      return emitOpError() << "yields " << step.getType() << " for a result of "
                           << result.getType();
  for (ArgumentOp argument : body.getOps<ArgumentOp>()) {
    const int64_t index = argument.getIndex();
    if (index < 0 || index >= inputs ||
        argument.getType() !=
            (isSliced(index) ? stepTypeOf(inputOf(argument).getType()) : typeOf(inputOf(argument))))
      return argument.emitOpError("names no input of its type");
  }
  for (Operation &inner : body)
    if (isa<ReadOp, WriteOp, InputOp, ScalarOp, OutputOp, StatusOp, CheckOp, GradientOp,
            IterationOp>(inner))
      return inner.emitOpError("cannot stand in a scan");
  return success();
}

std::vector<Array> ScanOp::evaluate(ArrayRef<Array> arrays) {
  std::vector<Array> results(arrays.begin(), arrays.begin() + getCarried());
  for (Value stacked : getResults().drop_front(getCarried()))
    results.emplace_back(typeOf(stacked));
  for (int64_t count : range(0, getSteps())) {
    const int64_t step = getReverse() ? getSteps() - 1 - count : count;
    DenseMap<Value, Array> values;
    for (Operation &op : bodyOf(*this)) {
      std::vector<Array> computed;
      if (auto argument = dyn_cast<ArgumentOp>(op)) {
        const int64_t index = argument.getIndex(), size = argument.getType().getNumElements();
        const Array &source = isCarried(index) ? results[index] : arrays[index];
        std::copy_n(source.elements.begin() + (isSliced(index) ? step * size : 0), size,
                    computed.emplace_back(argument.getType()).elements.begin());
      } else if (auto counted = dyn_cast<CountOp>(op)) {
        const int64_t number = product(pick(shapeOf(counted.getInput()), counted.getDims()));
        computed.emplace_back(counted.getType()).elements = {
            Number::ofReal(static_cast<double>(number))};
      } else if (!isa<YieldOp>(op)) {
        computed = cast<Interpretable>(op).evaluate(
            llvm::map_to_vector<2>(op.getOperands(), [&](Value x) { return values.at(x); }));
      }
      for (auto [result, array] : llvm::zip_equal(op.getResults(), computed))
        values.try_emplace(result, std::move(array));
    }
    for (auto [index, value] : llvm::enumerate(yieldOf(*this).getValues())) {
      const std::vector<Number> &elements = values.at(value).elements;
      llvm::copy(elements, results[index].elements.begin() +
                               (isStacked(index) ? step * std::ssize(elements) : 0));
    }
  }
  return results;
}

int64_t ScanOp::getFlops() {
  int64_t flops = 0;
  for (Costed inner : bodyOf(*this).getOps<Costed>())
    flops += inner.getFlops();
  return flops * getSteps();
}

ScanOp simplifyScan(ScanOp op, RewriterBase &rewriter) {
  mergeDuplicates(op, rewriter);
  const Liveness live(op);
  if (live.results.none())
    return op;

  YieldOp yield = yieldOf(op);
  const SmallVector<Value> yielded = flagged(yield.getValues(), live.results);
  rewriter.modifyOpInPlace(yield, [&] { yield->setOperands(yielded); });
  for (Operation &inner : llvm::make_early_inc_range(llvm::reverse(bodyOf(op)))) {
    if (!live.ops.contains(&inner) && !isa<YieldOp>(inner))
      rewriter.eraseOp(&inner);
    else if (auto argument = dyn_cast<ArgumentOp>(inner))
      rewriter.modifyOpInPlace(
          argument, [&] { argument.setIndex(countBefore(live.inputs, argument.getIndex())); });
  }

  const SmallVector<Value> kept = flagged(op.getResults(), live.results);
  const int64_t carried = countBefore(live.inputs, op.getCarried());
  const int64_t sliced = countBefore(live.inputs, op.getCarried() + op.getSliced()) - carried;
  auto smaller = ScanOp::create(rewriter, op.getLoc(), ValueRange(kept).getTypes(),
                                flagged(op.getInputs(), live.inputs), op.getSteps(), carried,
                                sliced, op.getReverse());
  smaller->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  rewriter.inlineRegionBefore(op.getCode(), smaller.getCode(), smaller.getCode().end());
  rewriter.replaceAllUsesWith(kept, smaller.getResults());
  rewriter.eraseOp(op);
  return smaller;
}

LogicalResult ScanOp::canonicalize(ScanOp op, PatternRewriter &rewriter) {
  const bool hasMerged = mergeDuplicates(op, rewriter);
  const Liveness live(op);
  if (live.results.none() || (live.inputs.all() && live.results.all()))
    return success(hasMerged);
  simplifyScan(op, rewriter);
  return success();
}

} // namespace dtc::graph
