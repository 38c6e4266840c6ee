#include "dialects/graph/scan_builder.h"

#include "dialects/graph/tidy.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// Gives a body its own names for the values outside it.
class Captures {
public:
  /// `inner` builds ahead of all the body's other ops.
  Captures(Builder &inner, SmallVectorImpl<Value> &inputs, ScanBuilder::Filter isCopied)
      : inner(inner), inputs(inputs), isCopied(isCopied) {}

  Value lookup(Value value) {
    if (value.getParentBlock() == inner.getBlock())
      return value;
    if (known.contains(value))
      return known.lookup(value);
    Operation *source = value.getDefiningOp();
    if (matchSplat(value) || (isCopied && isCopied(source))) {
      for (Value operand : source->getOperands())
        lookup(operand);
      inner.clone(*source, known);
    } else {
      known.map(value, ArgumentOp::create(inner, value.getType(), std::ssize(inputs)).getResult());
      inputs.push_back(value);
    }
    return known.lookup(value);
  }

private:
  Builder &inner;
  SmallVectorImpl<Value> &inputs;
  ScanBuilder::Filter isCopied;
  IRMapping known;
};

} // namespace

ScanBuilder::ScanBuilder(Builder &b, int64_t steps, bool reverse)
    : b(b), steps(steps), reverse(reverse), origin(b.getOrigin()) {
  auto holder = Builder::atBlockEnd(origin, &aside);
  given = YieldOp::create(holder, ValueRange());
  yielded = YieldOp::create(holder, ValueRange());
}

ScanBuilder::ScanBuilder(Builder &b, ScanOp old)
    : ScanBuilder(b, old.getSteps(), old.getReverse()) {
  SmallVector<Value> named;
  for (auto [index, input] : llvm::enumerate(old.getInputs()))
    named.push_back(old.isCarried(index)  ? carry(input)
                    : old.isSliced(index) ? slice(input)
                                          : input);
  IRMapping copies;
  for (Operation &op : bodyOf(old)) {
    if (auto argument = dyn_cast<ArgumentOp>(op))
      copies.map(argument.getResult(), named[argument.getIndex()]);
    else if (!isa<YieldOp>(op))
      cloned.push_back(b.clone(op, copies));
  }
  for (auto [index, step] : llvm::enumerate(yieldOf(old).getValues())) {
    if (old.isStacked(index))
      addStack(copies.lookup(step));
    else
      setNext(index, copies.lookup(step));
  }
}

// An error in a front end may leave the scan unfinished.
ScanBuilder::~ScanBuilder() { aside.dropAllDefinedValueUses(); }

Value ScanBuilder::newFuture(Type type) {
  auto holder = Builder::atBlockEnd(origin, &aside);
  return ArgumentOp::create(holder, type, /*index=*/0);
}

Value ScanBuilder::carry(Value first) {
  const Value current = ArgumentOp::create(b, first.getType(), /*index=*/0);
  given->insertOperands(carried, first);
  yielded->insertOperands(carried, current);
  standIns.insert(standIns.begin() + carried, current);
  futures.insert(futures.begin() + carried, newFuture(first.getType()));
  ++carried;
  return current;
}

Value ScanBuilder::slice(Value whole) {
  given->insertOperands(given->getNumOperands(), whole);
  return standIns.emplace_back(ArgumentOp::create(b, stepTypeOf(whole.getType()), /*index=*/0));
}

Value ScanBuilder::addStack(Value step) {
  yielded->insertOperands(yielded->getNumOperands(), step);
  return futures.emplace_back(newFuture(stackedTypeOf(step.getType(), steps)));
}

Value ScanBuilder::stack(Value step, Builder &user) {
  auto findStack = [&](Value wanted) -> Value {
    for (int64_t index : range(carried, std::ssize(futures)))
      if (yields()[index] == wanted)
        return futures[index];
    return nullptr;
  };
  if (const Value known = findStack(step))
    return known;
  const int64_t index = llvm::find(standIns, step) - standIns.begin();
  if (index == std::ssize(standIns))
    return addStack(step);
  if (index >= carried)
    return inputs()[index];

  // What each step starts from is what the step before it ended with.
  const Value ends = findStack(yields()[index]);
  if (!ends)
    return addStack(step);
  const Tensor first = reshape({user, inputs()[index]}, join({{1}, shapeOf(step)}));
  if (steps == 1)
    return first;
  const Tensor others = sliceAlong({user, ends}, 0, reverse ? 1 : 0, steps - 1);
  return reverse ? concat({others, first}, 0) : concat({first, others}, 0);
}

SmallVector<Operation *> ScanBuilder::dependentsOf(ValueRange values) const {
  Block *block = b.getBlock();
  Operation *end = b.getInsertionPoint() == block->end() ? nullptr : &*b.getInsertionPoint();
  llvm::SetVector<Operation *> found;
  auto addUsers = [&](ValueRange used) {
    for (Value value : used)
      for (Operation *user : value.getUsers())
        if (user->getBlock() == block && (!end || user->isBeforeInBlock(end)))
          found.insert(user);
  };
  addUsers(values);
  for (size_t visited = 0; visited < found.size();)
    addUsers(found[visited++]->getResults());
  SmallVector<Operation *> ops(found.begin(), found.end());
  llvm::sort(ops, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return ops;
}

SmallVector<Operation *> ScanBuilder::stepOps() const { return dependentsOf(standIns); }

ScanOp ScanBuilder::finish(Filter isCopied) {
  const SmallVector<Operation *> inside = stepOps(), after = dependentsOf(futures);
  auto body = std::make_unique<Block>();
  for (Operation *op : inside)
    op->moveBefore(body.get(), body->end());
  yielded->moveBefore(body.get(), body->end());
  const auto users = llvm::to_vector(llvm::make_pointer_range(*body));
  for (auto [index, standIn] : llvm::enumerate(standIns)) {
    auto argument = standIn.getDefiningOp<ArgumentOp>();
    argument.setIndex(index);
    argument->moveBefore(users.front());
  }

  SmallVector<Value> operands(inputs());
  given->setOperands({});
  Builder inner(origin, b.getContext());
  inner.setInsertionPoint(users.front());
  Captures captures(inner, operands, isCopied);
  for (Operation *op : users)
    for (OpOperand &operand : op->getOpOperands())
      operand.set(captures.lookup(operand.get()));

  b.setOrigin(origin);
  auto scan = ScanOp::create(b, ValueRange(futures).getTypes(), operands, steps, carried,
                             std::ssize(standIns) - carried, reverse);
  scan.getCode().push_back(body.release());
  for (auto [future, result] : llvm::zip_equal(futures, scan.getResults()))
    future.replaceAllUsesWith(result);
  for (Operation *op : llvm::reverse(after))
    op->moveAfter(scan);
  return scan;
}

static ScanOp replace(ScanOp old, function_ref<void(ScanBuilder &)> edit,
                      ScanBuilder::Filter isCopied) {
  Builder b(originOf(old), old);
  ScanBuilder builder(b, old);
  old->replaceAllUsesWith(builder.results());
  edit(builder);
  const ScanOp scan = builder.finish(isCopied);
  old.erase();
  return scan;
}

void editScans(Operation *root, function_ref<void(ScanBuilder &)> edit) {
  root->walk([&](ScanOp old) { replace(old, edit, nullptr); });
}

void rebuildScans(Operation *root, function_ref<void(ScanBuilder &)> edit,
                  ScanBuilder::Filter isCopied) {
  const SmallVector<Block *> blocks = blocksOf(root);
  for (Block *code : llvm::reverse(blocks)) {
    // From the last, so that a scan knows which of its results the later ones still need.
    const auto scans = llvm::to_vector(code->getOps<ScanOp>());
    for (ScanOp old : llvm::reverse(scans)) {
      IRRewriter rewriter(old);
      const ScanOp rebuilt = replace(simplifyScan(old, rewriter), edit, isCopied);
      rewriter.setInsertionPoint(rebuilt);
      simplifyScan(rebuilt, rewriter);
    }
    if (!scans.empty())
      eraseUnusedOps(*code);
  }
}

} // namespace dtc::graph
