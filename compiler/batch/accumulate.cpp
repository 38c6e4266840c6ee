#include "compiler/batch/micro_axis.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ACCUMULATE
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

/// A verdict's high half is the offending row, which so far counts from its micro-batch's first.
void accumulateVerdicts(ProgramOp program) {
  constexpr int64_t kHeld = std::numeric_limits<int64_t>::max();
  llvm::SetVector<Value> verdicts;
  for (StatusOp status : program.getOps<StatusOp>())
    if (phaseOf(status) == Phase::Forward && !matchSplat(status.getValue()))
      verdicts.insert(status.getValue());
  for (Value value : verdicts) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(value.getUses()));
    Builder b(originOf(value), value.getContext());
    b.setInsertionPointAfterValue(value);
    Tensor verdict(b, value);
    Tensor offset = iteration(b) * integer(b, program.getBatchSize() << 32);
    offset = select(equal(verdict, integer(b, kHeld)), integer(b, 0), offset);
    Value first = accumulate(Reduction::Min, verdict + offset);
    for (OpOperand *use : uses)
      use->set(first);
  }
}

struct Accumulate : impl::AccumulateBase<Accumulate> {
  using AccumulateBase::AccumulateBase;

  void runOnOperation() override {
    ProgramOp train = ProgramOp::find(getOperation(), ProgramKind::Train);
    if (!train ||
        (std::min(microBatches.getValue(), train.getBatchSize()) < 2 && microBatchesOf(train) < 2))
      return;
    if (int64_t count = microBatchesOf(train); count > 1) {
      accumulateVerdicts(train);
      widenInputs(train, count);
      train.setBatchSize(train.getBatchSize() * count);
    } else {
      MicroAxis(train, std::min(microBatches.getValue(), train.getBatchSize())).cut();
    }
    placeAccumulators(train);
    if (ProgramOp evaluate = ProgramOp::find(getOperation(), ProgramKind::Evaluate))
      cutEvaluation(evaluate, llvm::divideCeilSigned(train.getBatchSize(), microBatchesOf(train)));
  }

  /// Each term is added as soon as it is there. One of the update is split like the update's state.
  void placeAccumulators(ProgramOp train) {
    for (AccumulateOp op : llvm::to_vector(train.getOps<AccumulateOp>())) {
      Value term = op.getTerm();
      op->moveAfter(term.getDefiningOp());
      bool isGradient = phaseOf(op) != Phase::Forward && op.getType().getNumElements() > 1;
      setOrigin(op, splitsGradients && isGradient ? originOf(term).withPhase(Phase::Update)
                                                  : originOf(term));
    }
  }

  /// Evaluation takes no more rows at once than training does, unless that changes its results.
  static void cutEvaluation(ProgramOp evaluate, int64_t rows) {
    int64_t count = llvm::divideCeilSigned(evaluate.getBatchSize(), rows);
    if (count < 2)
      return;
    MicroAxis axis(evaluate, count);
    if (!axis.findCoupling())
      std::move(axis).cut();
  }
};

} // namespace
} // namespace dtc
