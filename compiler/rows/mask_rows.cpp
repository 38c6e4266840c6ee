#include "compiler/passes.h"
#include "compiler/rows/row_analysis.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_MASKROWS
#include "compiler/passes.h.inc"

namespace {

using namespace graph;

/// `rowParts` of the counted parts have only as many positions as there are real rows.
void foldCount(CountOp count, int64_t rowParts, int64_t batchSize) {
  Builder b(count.getLoc(), count);
  auto perRow = static_cast<double>(product(pick(shapeOf(count.getInput()), count.getDims())));
  Type type = count.getType().getElementType();
  Tensor total = constant(b, perRow / std::pow(batchSize, rowParts), type);
  for (int64_t i = 0; i < rowParts; ++i)
    total = total * convert(realRows(b), type);
  count.replaceAllUsesWith(total.value());
  count.erase();
}

/// Whether rows enter `op` and come out neither as rows nor reduced.
bool losesRows(Operation *op, const RowAnalysis &analysis) {
  auto hasRows = [&](Value tensor) { return !analysis.rowsOf(tensor).empty(); };
  return isa<Shardable>(op) && llvm::any_of(op->getOperands(), hasRows) &&
         llvm::none_of(op->getResults(), hasRows) && analysis.reductionsOverRows(op).empty();
}

void maskEvaluation(ProgramOp program) {
  RowAnalysis analysis(program);
  // The analysis knows nothing of new values, so all questions come before any change.
  SmallVector<std::pair<Operation *, Cut>> reductions;
  SmallVector<std::pair<CountOp, int64_t>> counts;
  Operation *firstLoss = nullptr;
  for (Operation &op : *program.getBody()) {
    if (auto count = dyn_cast<CountOp>(op))
      counts.emplace_back(count, analysis.rowPartsIn(count));
    for (const Cut &cut : analysis.reductionsOverRows(&op))
      reductions.emplace_back(&op, cut);
    if (!firstLoss && !isOpTriviallyDead(&op) && losesRows(&op, analysis))
      firstLoss = &op;
  }
  if (firstLoss)
    emitWarning(firstLoss->getLoc())
        << "this mixes the rows of a batch in a way that evaluation cannot mask, so the rows that "
           "fill up its last batch may count; an eval.batch_size that divides the data avoids that";

  for (auto &[op, cut] : reductions) {
    Builder b(op->getLoc(), op);
    for (auto [operand, part] : llvm::zip(op->getOpOperands(), cut.parts))
      if (part)
        operand.set(maskFrom({b, operand.get()}, *part, realRows(b), *cut.reduction));
  }
  for (auto [count, rowParts] : counts)
    foldCount(count, rowParts, program.getBatchSize());
}

struct MaskRows : impl::MaskRowsBase<MaskRows> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      if (program.getName() == ProgramOp::kEvaluate && program.getBatchSize() > 1)
        maskEvaluation(program);
      for (CountOp count : llvm::to_vector(program.getOps<CountOp>()))
        foldCount(count, /*rowParts=*/0, /*batchSize=*/1);
    }
  }
};

} // namespace
} // namespace dtc
