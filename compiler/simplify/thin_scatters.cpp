// The gradient of an embedding is a scatter, which is *thin* if it has far fewer entries than rows.
// Its dense result is then mostly zeros, and is neither sent between ranks nor stored. With the
// indices [7, 2, 7] into 10 rows, and the updates [a, b, c]:
//
//     slots    0 0 1 0 0 0 0 2 0 0     Each row that occurs gets a number, and the others 0.
//     table    0, b, a + c, 0          This is all that is stored.
//
// The update then reads row r of the gradient as table[slots[r]].
#include "compiler/simplify/passes.h"
#include "compiler/simplify/prefix_sum.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_THINSCATTERS
#include "compiler/simplify/passes.h.inc"

namespace {

using namespace graph;

/// The addition that is all that reads `value`, or null.
MapOp sumOf(Value value) {
  auto sum = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : MapOp();
  return sum && sum.getFunction() == Function::Add ? sum : MapOp();
}

/// total + (x + scatter) => (total + x) + scatter, where a loop carries `total`. Both additions can
/// then be done in place.
void addLast(ScatterOp scatter) {
  MapOp inner = sumOf(scatter), outer = inner ? sumOf(inner) : MapOp();
  if (!outer)
    return;
  OpOperand &total = outer->getOpOperand(outer.getOperand(0) == inner);
  if (!total.get().getDefiningOp<ArgumentOp>())
    return;
  inner->moveBefore(outer);
  inner->replaceUsesOfWith(scatter, total.get());
  total.set(scatter);
}

int64_t entriesOf(ScatterOp scatter) { return scatter.getIndices().getType().getNumElements(); }

bool isThin(ScatterOp scatter, int64_t entries) {
  // Below this, more kernels cost more than the zeros do.
  constexpr int64_t kFewestElements = 1 << 16, kShortestRow = 16, kRowsPerEntry = 3;
  int64_t elements = scatter.getType().getNumElements(), rows = shapeOf(scatter).front();
  return scatter.getBatchDims() == 0 && elements >= kFewestElements &&
         elements >= kShortestRow * rows && kRowsPerEntry * entries <= rows;
}

Tensor rankAlong(dist::AxisAttr axis, Builder &b) {
  for (ScalarOp scalar : b.getBlock()->getOps<ScalarOp>())
    if (scalar.getName() == dist::rankScalarName(axis)) {
      scalar->moveBefore(b.getBlock(), b.getBlock()->begin());
      return {b, scalar};
    }
  return runtimeScalar(b, dist::rankScalarName(axis), b.getI64Type());
}

/// sum over ranks(scatter(entries)) => scatter(all ranks' entries). Returns whether it applied.
bool exchangeEntries(ScatterOp own) {
  Operation *last = own;
  while (last->hasOneUse() && isa<ReshapeOp, TransposeOp, PadOp>(*last->user_begin()))
    last = *last->user_begin();
  auto sum = last->hasOneUse() ? dyn_cast<dist::CollectiveOp>(*last->user_begin()) : nullptr;
  if (!sum || sum.getReduction() != Reduction::Sum || sum.getNumResults() != 1 ||
      !isThin(own, entriesOf(own) * sum.getAxis().getRanks()))
    return false;
  // A region cannot ask for its rank.
  bool takesShard = sum.getKind() == dist::CollectiveKind::ReduceScatter;
  if (takesShard && !isa<ProgramOp, FuncOp>(own->getParentOp()))
    return false;

  Builder b(originOf(own), own);
  for (OpOperand &operand : own->getOpOperands())
    operand.set(dist::CollectiveOp::create(b, dist::CollectiveKind::AllGather, std::nullopt,
                                           sum.getAxis(), ValueRange(operand.get()))
                    .getResult(0));
  b.setInsertionPoint(sum);
  b.setOrigin(originOf(sum));
  Tensor all(b, last->getResult(0));
  sum.getResult(0).replaceAllUsesWith(
      takesShard ? gather(all, rankAlong(sum.getAxis(), b), /*batchDims=*/0) : all);
  sum.erase();
  return true;
}

/// scatter(entries) => gather(a row for each index that occurs, after one of zeros). Fusion repeats
/// that gather in its readers. Each row's terms keep their order.
void compact(ScatterOp dense) {
  Builder b(originOf(dense), dense);
  Tensor indices(b, dense.getIndices());
  int64_t rows = shapeOf(dense).front();
  Tensor ones = broadcastTo(constant(b, 1.0, b.getI32Type()), indices.shape());
  Tensor occurs = scatter(ones, indices, /*batchDims=*/0, rows) > 0;
  Tensor slots = select(occurs, convert(prefixSum(convert(occurs, b.getI32Type())), b.getI64Type()),
                        integer(b, 0));
  slots = slots.wrap(BarrierOp::create(b, slots.type(), slots, /*tag=*/0));
  Tensor table = scatter({b, dense.getUpdates()}, gather(slots, indices, /*batchDims=*/0),
                         /*batchDims=*/0, entriesOf(dense) + 1);
  dense.replaceAllUsesWith(gather(table, slots, /*batchDims=*/0).value());
  dense.erase();
}

/// Whether only generated kernels read the value, and it is not added to another gradient.
bool isOnlyComputedWith(Value value) {
  MapOp sum = sumOf(value);
  return (!sum || phaseOf(sum) == Phase::Update) &&
         llvm::all_of(value.getUsers(), [](Operation *user) {
           return isa<View, PadOp>(user) ? isOnlyComputedWith(user->getResult(0))
                                         : isa<MapOp, ReduceOp, GatherOp>(user);
         });
}

struct ThinScatters : impl::ThinScattersBase<ThinScatters> {
  using Base::Base;

  void runOnOperation() override {
    for (Block *code : blocksOf(getOperation()))
      for (ScatterOp scatter : llvm::to_vector(code->getOps<ScatterOp>())) {
        while (exchangeEntries(scatter)) {
        }
        addLast(scatter);
        if (compacts && isThin(scatter, entriesOf(scatter)) && isOnlyComputedWith(scatter))
          compact(scatter);
      }
  }
};

} // namespace
} // namespace dtc
