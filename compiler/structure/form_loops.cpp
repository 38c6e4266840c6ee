// A *total* is a graph.accumulate or a graph.carry. A value's *level* is the number of loops that
// must have run before it is known.
#include "compiler/analysis/op_cost.h"
#include "compiler/structure/conditions.h"
#include "compiler/structure/passes.h"
#include "compiler/structure/region_body.h"
#include "dialects/graph/functions.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMLOOPS
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

bool isTotal(Operation *op) { return isa<AccumulateOp, CarryOp>(op); }

/// Sums of 16-bit floats are taken in f32.
Type accumulatorType(AccumulateOp op) {
  Type type = op.getType().getElementType();
  return type.isF16() || type.isBF16() ? Float32Type::get(op.getContext()) : type;
}

class LoopFormer {
public:
  explicit LoopFormer(ProgramOp program)
      : code(*program.getBody()), count(microBatchesOf(program)),
        conditions(findConditions(code, RankAgreement(program))) {
    for (Operation &op : code) {
      int64_t level = 0;
      bool varies = isa<IterationOp, CarriedOp>(op);
      for (Value operand : op.getOperands()) {
        level = std::max(level, levels.lookup(operand.getDefiningOp()));
        varies |= varying.contains(operand.getDefiningOp());
      }
      levels[&op] = level + isTotal(&op);
      if (varies && !isTotal(&op))
        varying.insert(&op);
    }
  }

  LogicalResult run() {
    for (Operation *op : varying)
      if (op->getNumResults() == 0)
        return op->emitOpError("has a value for each micro-batch");
    // From the last, because a loop copies ops that use the totals of earlier ones.
    std::map<int64_t, SmallVector<Operation *>> loops = totalsByLoop();
    for (auto &[level, totals] : llvm::reverse(loops))
      formLoop(totals);
    restoreDataflowOrder(code);
    eraseUnusedOps(code);
    return success();
  }

private:
  /// A total that no later loop needs waits for the last one, which does most of the work anyway.
  std::map<int64_t, SmallVector<Operation *>> totalsByLoop() const {
    DenseSet<Operation *> feedsTotal;
    int64_t last = 0;
    for (Operation &op : llvm::reverse(code)) {
      if (isTotal(&op))
        last = std::max(last, levels.at(&op));
      if (isTotal(&op) || feedsTotal.contains(&op))
        for (Value operand : op.getOperands())
          feedsTotal.insert(operand.getDefiningOp());
    }
    std::map<int64_t, SmallVector<Operation *>> loops;
    for (Operation &op : code)
      if (isTotal(&op))
        loops[feedsTotal.contains(&op) ? levels.at(&op) : last].push_back(&op);
    return loops;
  }

  /// A gathered or converted weight is the same in each iteration, but too large to keep.
  bool isRepeated(Operation *op) const {
    return varying.contains(op) ||
           (!isTotal(op) && !isGiven(op) && llvm::any_of(op->getResults(), [](Value result) {
             return typeOf(result).getNumElements() > 1;
           }));
  }

  DenseSet<Operation *> opsNeededBy(ArrayRef<Operation *> totals) const {
    DenseSet<Operation *> needed(totals.begin(), totals.end());
    SmallVector<Operation *> pending(totals);
    while (!pending.empty()) {
      Operation *op = pending.pop_back_val();
      if (isa<CarriedOp>(op))
        continue;
      for (Value operand : op->getOperands())
        if (Operation *source = operand.getDefiningOp();
            isRepeated(source) && needed.insert(source).second)
          pending.push_back(source);
    }
    return needed;
  }

  static Value firstValueOf(Operation *total, Builder &b) {
    if (auto carry = dyn_cast<CarryOp>(total))
      return carry.getCarried().getDefiningOp<CarriedOp>().getFirst();
    auto accumulate = cast<AccumulateOp>(total);
    Type type = accumulatorType(accumulate);
    b.setOrigin(originOf(accumulate.getTerm()));
    return broadcastTo(constant(b, identityOf(accumulate.getReduction(), type), type),
                       shapeOf(accumulate));
  }

  Value nextValueOf(Operation *total, Value current, RegionBody &body) const {
    if (auto carry = dyn_cast<CarryOp>(total))
      return body.lookup(carry.getNext());
    auto accumulate = cast<AccumulateOp>(total);
    Builder &b = body.builder();
    b.setOrigin(originOf(accumulate.getTerm()));
    Tensor sum(b, current);
    Tensor term = convert({b, body.lookup(accumulate.getTerm())}, sum.elementType());
    Tensor next =
        convert(map(combinerOf(accumulate.getReduction()), {sum, term}), sum.elementType());
    // Terms of a total that nobody will read need not be computed.
    auto isKnownFirst = [&](Value predicate) {
      Operation *op = predicate.getDefiningOp();
      return !varying.contains(op) && levels.lookup_or(op, 1) == 0;
    };
    if (Value predicate = findImplied(conditions.lookup(total), isKnownFirst))
      return when({b, body.lookup(predicate)}, next, sum);
    return next;
  }

  void formLoop(ArrayRef<Operation *> totals) {
    DenseSet<Operation *> needed = opsNeededBy(totals);
    Builder b(originOf(totals.front()), totals.front());
    const Origin origin = originOf(code.getParentOp());
    RegionBody body(origin);
    llvm::MapVector<Operation *, Value> values;
    for (Operation *total : totals) {
      values[total] = body.carry(firstValueOf(total, b));
      if (auto carry = dyn_cast<CarryOp>(total))
        body.map(carry.getCarried(), values[total]);
    }
    for (Operation &op : code) {
      if (!needed.contains(&op) || isa<CarriedOp>(op))
        continue;
      if (isTotal(&op))
        values[&op] = nextValueOf(&op, values[&op], body);
      else
        body.copy(&op);
    }

    auto yielded = llvm::to_vector(llvm::make_second_range(values));
    b.setOrigin(origin);
    auto loop =
        LoopOp::create(b, ValueRange(yielded).getTypes(), body.inputs(), count, std::ssize(totals));
    body.finish(loop, yielded);
    for (auto [total, result] : llvm::zip_equal(totals, loop.getResults())) {
      Value value = total->getResult(0);
      b.setOrigin(originOf(total));
      value.replaceAllUsesWith(convert({b, result}, typeOf(value).getElementType()));
    }
  }

  Block &code;
  int64_t count;
  Conditions conditions;
  DenseMap<Operation *, int64_t> levels;
  DenseSet<Operation *> varying;
};

struct FormLoops : impl::FormLoopsBase<FormLoops> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      if (microBatchesOf(program) > 1 && failed(LoopFormer(program).run()))
        return signalPassFailure();
  }
};

} // namespace
} // namespace dtc
