// Cuts a step into micro-batches, by sharding it along an axis whose ranks run one after another.
//
//   for the batch of 8                 for 2 micro-batches
//   %x = input               [8, 4]    %all = input                               [8, 4]
//                                      %x   = gather reshape(%all)[iteration]     [4, 4]
//   %g = dot %dy, %x                   %t   = dot %dy, %x
//                                      %g   = accumulate sum %t
//
// The solver and the partitioner are those of every axis. Afterwards a rank's index becomes
// graph.iteration, and each collective a graph.accumulate. A step that `repeat-micro-batch` has
// made is written for one micro-batch already, and only gets the inputs of the whole batch.
#include "compiler/batch/micro_axis.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ACCUMULATE
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

/// The high half of a failed check's status is the offending row. So far it counts from the first
/// row of its micro-batch, and this makes it count from the first of the batch.
void accumulateStatuses(ProgramOp program) {
  constexpr int64_t kPassed = std::numeric_limits<int64_t>::max();
  llvm::SetVector<Value> statuses;
  for (StatusOp status : program.getOps<StatusOp>())
    if (phaseOf(status) == Phase::Forward && !matchSplat(status.getValue()))
      statuses.insert(status.getValue());
  for (Value value : statuses) {
    interpose(value, [&](Tensor status) {
      Builder &b = status.builder();
      Tensor offset = iteration(b) * integer(b, program.getBatchSize() << 32);
      offset = select(equal(status, integer(b, kPassed)), integer(b, 0), offset);
      return accumulate(Reduction::Min, status + offset);
    });
  }
}

/// Each term is added as soon as it is there, and in the same phase.
void placeAccumulators(ProgramOp train) {
  for (Operation *op : opsInOrder(train)) {
    if (!isa<AccumulateOp>(op))
      continue;
    op->moveAfter(op->getOperand(0).getDefiningOp());
    setOrigin(op, originOf(sourcesOf(op->getOperand(0)).front()));
  }
}

struct Accumulate : impl::AccumulateBase<Accumulate> {
  using AccumulateBase::AccumulateBase;

  void runOnOperation() override {
    int64_t mostRows = 0;
    for (ProgramOp train : programsOf(getOperation(), ProgramKind::Train))
      if (cutTraining(train))
        mostRows =
            std::max(mostRows, llvm::divideCeilSigned(train.getBatchSize(), microBatchesOf(train)));
    if (mostRows > 0)
      for (ProgramOp evaluate : programsOf(getOperation(), ProgramKind::Evaluate))
        cutEvaluation(evaluate, mostRows);
  }

  /// Returns false if the step has only one micro-batch.
  bool cutTraining(ProgramOp train) {
    if (int64_t count = microBatchesOf(train); count > 1) {
      accumulateStatuses(train);
      widenInputs(train, count);
      train.setBatchSize(train.getBatchSize() * count);
    } else if (int64_t cuts = std::min(microBatches.getValue(), train.getBatchSize()); cuts > 1) {
      MicroAxis(train, cuts).cut();
    } else {
      return false;
    }
    placeAccumulators(train);
    return true;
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
