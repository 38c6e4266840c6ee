// Gathers what varies with the micro-batch into loops. A mean over the labels that count needs two:
//
//   %n    = accumulate sum count(%x[iteration])        %n = loop (0) { yield n + count(%x[i]) }
//   %loss = accumulate sum f(%x[iteration]) / %n  =>   %loss = loop (0) { yield l + f(%x[i]) / %n }
//
// An accumulator is a graph.accumulate or a graph.carry, and becomes a value that a loop carries.
// For each op the pass counts the loops that must have run before its result is known. Accumulators
// with the same count share a loop, whose body is a copy of the ops that they need.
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

bool isAccumulator(Operation *op) { return isa<AccumulateOp, CarryOp>(op); }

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
      int64_t depth = 0;
      bool varies = isa<IterationOp, CarriedOp>(op);
      for (Value operand : op.getOperands()) {
        depth = std::max(depth, loopsBefore.lookup(operand.getDefiningOp()));
        varies |= varying.contains(operand.getDefiningOp());
      }
      loopsBefore[&op] = depth + isAccumulator(&op);
      if (varies && !isAccumulator(&op))
        varying.insert(&op);
    }
  }

  LogicalResult run() {
    for (Operation *op : varying)
      if (op->getNumResults() == 0)
        return op->emitOpError("has a value for each micro-batch");
    // From the last, because a loop copies ops that use the accumulators of earlier ones.
    std::map<int64_t, SmallVector<Operation *>> loops = accumulatorsByLoop();
    for (auto &[depth, accumulators] : llvm::reverse(loops))
      formLoop(accumulators);
    restoreDataflowOrder(code);
    eraseUnusedOps(code);
    return success();
  }

private:
  /// An accumulator that no later loop needs waits for the last one, which does most of the work
  /// anyway.
  std::map<int64_t, SmallVector<Operation *>> accumulatorsByLoop() const {
    DenseSet<Operation *> feedsAccumulator;
    int64_t last = 0;
    for (Operation &op : llvm::reverse(code)) {
      if (isAccumulator(&op))
        last = std::max(last, loopsBefore.at(&op));
      if (isAccumulator(&op) || feedsAccumulator.contains(&op))
        for (Value operand : op.getOperands())
          feedsAccumulator.insert(operand.getDefiningOp());
    }
    std::map<int64_t, SmallVector<Operation *>> loops;
    for (Operation &op : code)
      if (isAccumulator(&op))
        loops[feedsAccumulator.contains(&op) ? loopsBefore.at(&op) : last].push_back(&op);
    return loops;
  }

  /// A gathered or converted weight is the same in each iteration, but too large to keep.
  bool isRepeated(Operation *op) const {
    return varying.contains(op) ||
           (!isAccumulator(op) && !isGiven(op) && llvm::any_of(op->getResults(), [](Value result) {
             return typeOf(result).getNumElements() > 1;
           }));
  }

  DenseSet<Operation *> opsNeededBy(ArrayRef<Operation *> accumulators) const {
    DenseSet<Operation *> needed(accumulators.begin(), accumulators.end());
    SmallVector<Operation *> pending(accumulators);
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

  static Value firstValueOf(Operation *accumulator, Builder &b) {
    if (auto carry = dyn_cast<CarryOp>(accumulator))
      return carry.getCarried().getDefiningOp<CarriedOp>().getFirst();
    auto accumulate = cast<AccumulateOp>(accumulator);
    Type type = accumulatorType(accumulate);
    b.setOrigin(originOf(accumulate.getTerm()));
    return broadcastTo(constant(b, identityOf(accumulate.getReduction(), type), type),
                       shapeOf(accumulate));
  }

  Value nextValueOf(Operation *accumulator, Value current, RegionBody &body) const {
    if (auto carry = dyn_cast<CarryOp>(accumulator))
      return body.lookup(carry.getNext());
    auto accumulate = cast<AccumulateOp>(accumulator);
    Builder &b = body.builder();
    b.setOrigin(originOf(accumulate.getTerm()));
    Tensor sum(b, current);
    Tensor term = convert({b, body.lookup(accumulate.getTerm())}, sum.elementType());
    Tensor next =
        convert(map(combinerOf(accumulate.getReduction()), {sum, term}), sum.elementType());
    // Terms of an accumulator that nobody will read need not be computed.
    auto isKnownFirst = [&](Value predicate) {
      Operation *op = predicate.getDefiningOp();
      return !varying.contains(op) && loopsBefore.lookup_or(op, 1) == 0;
    };
    if (Value predicate = findImplied(conditions.lookup(accumulator), isKnownFirst))
      return when({b, body.lookup(predicate)}, next, sum);
    return next;
  }

  void formLoop(ArrayRef<Operation *> accumulators) {
    DenseSet<Operation *> needed = opsNeededBy(accumulators);
    Builder b(originOf(accumulators.front()), accumulators.front());
    const Origin origin = originOf(code.getParentOp());
    RegionBody body(origin);
    llvm::MapVector<Operation *, Value> values;
    for (Operation *accumulator : accumulators) {
      values[accumulator] = body.carry(firstValueOf(accumulator, b));
      if (auto carry = dyn_cast<CarryOp>(accumulator))
        body.map(carry.getCarried(), values[accumulator]);
    }
    for (Operation &op : code) {
      if (!needed.contains(&op) || isa<CarriedOp>(op))
        continue;
      if (isAccumulator(&op))
        values[&op] = nextValueOf(&op, values[&op], body);
      else
        body.copy(&op);
    }

    auto yielded = llvm::to_vector(llvm::make_second_range(values));
    b.setOrigin(origin);
    auto loop = LoopOp::create(b, ValueRange(yielded).getTypes(), body.inputs(), count,
                               std::ssize(accumulators));
    body.finish(loop, yielded);
    for (auto [accumulator, last] : llvm::zip_equal(accumulators, loop.getResults())) {
      Value value = accumulator->getResult(0);
      b.setOrigin(originOf(accumulator));
      value.replaceAllUsesWith(convert({b, last}, typeOf(value).getElementType()));
    }
  }

  Block &code;
  int64_t count;
  Conditions conditions;
  DenseMap<Operation *, int64_t> loopsBefore;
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
