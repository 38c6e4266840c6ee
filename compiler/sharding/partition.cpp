#include "compiler/passes.h"
#include "compiler/sharding/parts.h"
#include "compiler/sharding/reshard.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PARTITION
#include "compiler/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

/// Notes the split on a state or an input, for the runtime.
void recordSplit(Operation *op, RankedTensorType before, SplitAttr split) {
  Layout layout = Layout::of(op, before);
  layout.splits.push_back(split);
  layout.attachTo(op);
}

/// Ops are rewritten in order and in place, so the operands of the op at hand are already local.
class Partitioner {
public:
  void run(ProgramOp program) {
    for (Operation &op : *program.getBody())
      for (Value operand : op.getOperands())
        operandPlacements[&op].push_back(placementOf(operand.getDefiningOp()));
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*program.getBody()))) {
      if (auto reshardOp = dyn_cast<ReshardOp>(op))
        lower(reshardOp);
      else
        localize(op);
    }
  }

private:
  static void lower(ReshardOp op) {
    Builder b(op.getLoc(), op);
    op.replaceAllUsesWith(
        reshard({b, op->getOperand(0)}, op.getType(), op.getFrom(), op.getTo()).value());
    op.erase();
  }

  void localize(Operation *op) {
    Placement placement = placementOf(op);
    setPlacement(op, ReplicatedAttr::get(op->getContext()));
    if (auto pending = dyn_cast<PendingAttr>(placement))
      return maskPadding(op, pending.getReduction());
    auto split = dyn_cast<SplitAttr>(placement);
    if (!split)
      return;
    Value result = op->getResult(0);
    if (isa<InputOp>(op))
      recordSplit(op, typeOf(result), split);
    result.setType(split.localType(typeOf(result)));

    auto shardable = dyn_cast<Shardable>(op);
    if (!shardable)
      return;
    SmallVector<OpOperand *> uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    Builder b(op->getLoc(), op->getContext());
    b.setInsertionPointAfter(op);
    Tensor rank = rankAlong(b, split.getAxis());
    Operation *localized = shardable.localize({split.getPart(), split.getLocalSize(), rank});
    for (OpOperand *use : uses)
      use->set(localized->getResult(0));
    if (rank.value().use_empty())
      rank.value().getDefiningOp()->erase();
  }

  /// The op reduces over the split parts of its operands, whose padding must not count.
  void maskPadding(Operation *op, Reduction reduction) {
    Builder b(op->getLoc(), op);
    for (auto [operand, placement] : llvm::zip_equal(op->getOpOperands(), operandPlacements[op])) {
      auto split = dyn_cast<SplitAttr>(placement);
      if (!split || split.isEven())
        continue;
      DimPart local = {split.getDim(), split.getLocalSize(), split.getStride()};
      Tensor real =
          integer(b, split.getSize()) - rankAlong(b, split.getAxis()) * integer(b, local.size);
      operand.set(maskFrom({b, operand.get()}, local, real, reduction));
    }
  }

  DenseMap<Operation *, SmallVector<Placement, 2>> operandPlacements;
};

struct Partition : impl::PartitionBase<Partition> {
  void runOnOperation() override {
    for (StateOp state : getOperation().getOps<StateOp>()) {
      if (auto split = dyn_cast<SplitAttr>(placementOf(state))) {
        auto type = cast<RankedTensorType>(state.getType());
        recordSplit(state, type, split);
        state.setType(split.localType(type));
        setPlacement(state, ReplicatedAttr::get(&getContext()));
      }
    }
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      Partitioner().run(program);
  }
};

} // namespace
} // namespace dtc
