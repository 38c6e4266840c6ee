// Conditions and loops.
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc::graph {
namespace {

constexpr StringLiteral kMicroBatches = "micro_batches";

LogicalResult verifyBody(Control op) {
  Block &body = bodyOf(op);
  if (body.getNumArguments() > 0)
    return op.emitOpError("takes its arguments through graph.argument");
  if (!llvm::hasSingleElement(body.getOps<YieldOp>()) ||
      yieldOf(op).getValues().getTypes() != op->getResultTypes())
    return op.emitOpError("needs one graph.yield, with a value for each result");
  OperandRange inputs = op.getInputs();
  auto carried = static_cast<size_t>(op.getCarried());
  if (carried > inputs.size() || carried > op->getNumResults() ||
      inputs.take_front(carried).getTypes() != op->getResults().take_front(carried).getTypes())
    return op.emitOpError("needs an input and a result of one type for each carried value");
  for (ArgumentOp argument : body.getOps<ArgumentOp>())
    if (static_cast<size_t>(argument.getIndex()) >= inputs.size() ||
        inputOf(argument).getType() != argument.getType())
      return argument.emitOpError("names no input of its type");
  for (Operation &inner : body)
    if (isa<ReadOp, WriteOp, InputOp, ScalarOp, OutputOp, StatusOp, CheckOp>(inner))
      return inner.emitOpError("cannot stand in a region");
  return success();
}

} // namespace

//===--- The flat forms ---===//

std::vector<Array> WhenOp::evaluate(ArrayRef<Array> arrays) {
  return {arrays[arrays.front().elements.front() == Number() ? 2 : 1]};
}

SmallVector<Factor, 4> WhenOp::getFactors() {
  SmallVector<Factor, 4> factors = elementwiseFactors(getType().getShape(), 4);
  for (Factor &factor : factors)
    factor.uses.erase(factor.uses.begin());
  return factors;
}

bool WhenOp::carriesPendingSum(ArrayRef<bool> pending) {
  return !pending[0] && pending[1] && (pending[2] || matchSplat(getOtherwise()) == Number());
}

LogicalResult WhenOp::canonicalize(WhenOp op, PatternRewriter &rewriter) {
  std::optional<Number> known = matchSplat(op.getPredicate());
  if (!known && op.getValue() != op.getOtherwise())
    return failure();
  rewriter.replaceOp(op, known == Number() ? op.getOtherwise() : op.getValue());
  return success();
}

SmallVector<Factor, 4> AccumulateOp::getFactors() {
  return elementwiseFactors(getType().getShape(), 2);
}

bool AccumulateOp::carriesPendingSum(ArrayRef<bool>) { return getReduction() == Reduction::Sum; }

LogicalResult CarryOp::verify() {
  return getCarried().getDefiningOp<CarriedOp>() ? success() : emitOpError("needs a graph.carried");
}

Tensor when(Tensor predicate, Tensor value, Tensor otherwise) {
  if (predicate.rank() != 0 || !predicate.elementType().isInteger(1))
    throw ShapeError("a condition must be a bool scalar, but is " + predicate.str());
  Type type = promotedType({value, otherwise});
  Dims shape = broadcastShape({value, otherwise});
  value = broadcastTo(convert(value, type), shape);
  otherwise = broadcastTo(convert(otherwise, type), shape);
  return value.wrap(WhenOp::create(value.builder(), value.type(), predicate.value(), value.value(),
                                   otherwise.value()));
}

void makeConditional(ArrayRef<WriteOp> writes, Tensor predicate) {
  Builder &b = predicate.builder();
  DenseMap<Value, Value> combined = {{Value(), predicate.value()}};
  for (WriteOp write : writes) {
    Value &both = combined[write.getPredicate()];
    if (!both)
      both = map(Function::And, {predicate, predicate.wrap(write.getPredicate())});
    write.getPredicateMutable().assign(both);
    write->moveBefore(b.getBlock(), b.getInsertionPoint());
  }
}

int64_t microBatchesOf(ProgramOp program) {
  auto count = program->getAttrOfType<IntegerAttr>(kMicroBatches);
  return count ? count.getInt() : 1;
}

void setMicroBatches(ProgramOp program, int64_t count) {
  program->setAttr(kMicroBatches, mlir::Builder(program).getI64IntegerAttr(count));
}

//===--- Regions ---===//

LogicalResult IfOp::verifyRegions() { return verifyBody(*this); }

LogicalResult LoopOp::verifyRegions() {
  Type counter = RankedTensorType::get({}, IntegerType::get(getContext(), 64));
  if (getLimited() && (std::ssize(getInputs()) <= getCarried() || getLimit().getType() != counter))
    return emitOpError("needs its limit, an i64 scalar, after the inputs that it carries");
  return getCount() < 1 ? emitOpError("needs at least one iteration") : verifyBody(*this);
}

SmallVector<Block *> blocksOf(Operation *root) {
  SmallVector<Block *> blocks;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<ProgramOp, FuncOp, Control>(op))
      blocks.push_back(&op->getRegion(0).front());
  });
  return blocks;
}

Block &bodyOf(Control op) { return op->getRegion(0).front(); }

YieldOp yieldOf(Control op) {
  return cast<YieldOp>(*llvm::find_if(llvm::reverse(bodyOf(op)), llvm::IsaPred<YieldOp>));
}

Value inputOf(ArgumentOp argument) {
  return argument->getParentOp()->getOperand(argument.getIndex());
}

bool isCarried(ArgumentOp argument) {
  return argument.getIndex() < cast<Control>(argument->getParentOp()).getCarried();
}

} // namespace dtc::graph
