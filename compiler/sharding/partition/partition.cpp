// Turns a program with placements into the one program that all ranks run. Here are 7 rows on 2
// ranks:
//
//   placed                                       partitioned
//   %x = input            [7, 4], split          %x = input                              [4, 4]
//                                                %m = select(row < 7 - 4 * rank, %x, 0)  [4, 4]
//   %t = reduce sum %x    [4], pending           %t = reduce sum %m                      [4]
//   %s = reshard %t       [4], replicated        %s = all_reduce sum %t                  [4]
//
// A split result takes its local type, and its op is asked to adjust what depends on sizes or
// positions. Padding may hold anything, so it is masked where it would enter a reduction. A reshard
// becomes a collective or a local slice; see reshard.cpp. Calls and the borders of stages only take
// their local types, so a function is partitioned once for all its calls.
#include "compiler/sharding/partition/partition.h"

#include "compiler/analysis/parts.h"
#include "compiler/sharding/partition/reshard.h"
#include "compiler/sharding/passes.h"
#include "dialects/graph/calls.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PARTITION
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

/// Notes the split on a state or an input, for the runtime.
void recordSplit(Operation *op, RankedTensorType before, SplitAttr split) {
  Layout layout = Layout::of(op, before);
  layout.splits.push_back(split);
  layout.attachTo(op);
}

/// What an op's factors say only while its tensors have their whole shapes.
struct Placed {
  explicit Placed(Operation *op)
      : op(op), operands(llvm::map_to_vector<2>(op->getOperands(),
                                                [](Value x) { return placementOf(x); })) {
    if (op->getNumResults() == 0 || !isa<PendingAttr>(placementOf(op)))
      return;
    for (auto [number, placement] : llvm::enumerate(operands))
      if (auto split = dyn_cast<SplitAttr>(placement))
        if (auto cut = cutThrough(op, number, split.getPart(), /*withLookups=*/true);
            cut && cut->isLookedUp)
          table = split;
  }

  Operation *op;
  SmallVector<Placement, 2> operands;
  /// The split of the table, if the op looks entries up in a part of one.
  SplitAttr table;
};

void lower(ReshardOp op) {
  Builder b(originOf(op), op);
  Operation *before = op->getPrevNode();
  op.replaceAllUsesWith(
      reshard({b, op->getOperand(0)}, op.getType(), op.getFrom(), op.getTo()).value());
  if (takeForced(op))
    for (Operation *made = before->getNextNode(); made != op; made = made->getNextNode())
      if (isa<CollectiveOp>(made))
        markForced(made);
  op.erase();
}

/// The op reduces over the split parts of its operands, whose padding must not count.
void maskPadding(const Placed &placed, Reduction reduction) {
  for (auto [operand, placement] : llvm::zip_equal(placed.op->getOpOperands(), placed.operands)) {
    auto split = dyn_cast<SplitAttr>(placement);
    if (!split || split.isEven())
      continue;
    // A product reads its operands from memory. To spare a second copy there, the other users of
    // the value read the masked one too. They do not care what the padding holds.
    Value value = operand.get();
    bool isShared = placed.operands.size() > 1 && value.getDefiningOp<MapOp>();
    Builder b(isShared ? originOf(value) : originOf(placed.op), placed.op);
    if (isShared)
      b.setInsertionPointAfterValue(value);
    DimPart local = {split.getDim(), split.getLocalSize(), split.getStride()};
    Tensor real =
        integer(b, split.getSize()) - rankAlong(b, split.getAxis()) * integer(b, local.size);
    Value masked = maskFrom({b, value}, local, real, reduction);
    if (isShared)
      value.replaceAllUsesExcept(masked, masked.getDefiningOp());
    operand.set(masked);
  }
}

/// Lets the op adjust what depends on sizes or positions.
void adjust(Shardable op, SplitAttr split, bool isTerm) {
  SmallVector<std::pair<OpOperand *, unsigned>> uses;
  for (OpResult result : op->getResults())
    for (OpOperand &use : result.getUses())
      uses.emplace_back(&use, result.getResultNumber());
  Builder b(originOf(op), op);
  Tensor rank = rankAlong(b, split.getAxis());
  b.setInsertionPointAfter(op);
  Operation *localized = op.localize({split.getPart(), split.getLocalSize(), rank, isTerm});
  for (auto [use, result] : uses)
    use->set(localized->getResult(result));
  if (rank.value().use_empty())
    rank.value().getDefiningOp()->erase();
}

void localize(const Placed &placed) {
  Operation *op = placed.op;
  auto placements =
      llvm::map_to_vector<1>(op->getResults(), [](Value x) { return placementOf(x); });
  setPlacement(op, {});
  auto shardable = dyn_cast<Shardable>(op);
  if (placed.table)
    return adjust(shardable, placed.table, /*isTerm=*/true);
  if (auto *pending = llvm::find_if(placements, llvm::IsaPred<PendingAttr>);
      shardable && pending != placements.end())
    maskPadding(placed, cast<PendingAttr>(*pending).getReduction());
  for (auto [result, placement] : llvm::zip_equal(op->getResults(), placements)) {
    auto split = dyn_cast<SplitAttr>(placement);
    if (!split)
      continue;
    if (isa<InputOp>(op))
      recordSplit(op, typeOf(result), split);
    result.setType(split.localType(typeOf(result)));
  }
  if (auto *split = llvm::find_if(placements, llvm::IsaPred<SplitAttr>);
      shardable && split != placements.end())
    adjust(shardable, cast<SplitAttr>(*split), /*isTerm=*/false);
}

struct Partition : impl::PartitionBase<Partition> {
  void runOnOperation() override {
    for (StateOp state : getOperation().getOps<StateOp>()) {
      if (auto split = dyn_cast<SplitAttr>(placementOf(state))) {
        auto type = cast<RankedTensorType>(state.getType());
        recordSplit(state, type, split);
        state.setType(split.localType(type));
        setPlacement(state, {});
      }
    }
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      partition(program);
  }
};

} // namespace

// Ops are rewritten in order and in place, so the operands of the op at hand are already local.
void partition(ProgramOp program) {
  SmallVector<Placed> ops;
  for (Block *code : flatBlocksOf(program))
    for (Operation &op : *code)
      ops.emplace_back(&op);
  for (const Placed &placed : ops) {
    if (auto reshardOp = dyn_cast<ReshardOp>(placed.op))
      lower(reshardOp);
    else
      localize(placed);
  }
}

} // namespace dtc
