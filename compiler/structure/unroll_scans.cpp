#include "compiler/analysis/row_analysis.h"
#include "compiler/structure/passes.h"
#include "dialects/graph/scan.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_UNROLLSCANS
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

/// A scan whose steps are the rows themselves gains nothing by being unrolled.
bool mixesRows(ScanOp scan, const RowAnalysis &analysis) {
  return llvm::any_of(scan->getOpOperands(), [&](OpOperand &input) {
    const unsigned index = input.getOperandNumber();
    return llvm::any_of(analysis.rowsOf(input.get()), [&](DimPart rows) {
      return rows.size > 1 && !(scan.isSliced(index) && rows.dim == 0) &&
             !cutThrough(scan, index, rows);
    });
  });
}

void unroll(ScanOp scan) {
  Builder b(originOf(scan), scan);
  SmallVector<Value> inputs = scan.getInputs();
  SmallVector<SmallVector<Tensor>> entries(scan->getNumResults(),
                                           SmallVector<Tensor>(scan.getSteps()));
  for (int64_t count : range(0, scan.getSteps())) {
    const int64_t step = scan.getReverse() ? scan.getSteps() - 1 - count : count;
    IRMapping copies;
    for (Operation &op : bodyOf(scan)) {
      if (auto argument = dyn_cast<ArgumentOp>(op)) {
        Tensor input(b, inputs[argument.getIndex()]);
        if (isSliced(argument))
          input = reshape(sliceAlong(input, 0, step, 1), shapeOf(argument));
        copies.map(argument.getResult(), input.value());
      } else if (!isa<YieldOp>(op)) {
        b.clone(op, copies);
      }
    }
    for (auto [index, yielded] : llvm::enumerate(yieldOf(scan).getValues())) {
      if (scan.isStacked(index))
        entries[index][step] = reshape({b, copies.lookup(yielded)}, join({{1}, shapeOf(yielded)}));
      else
        inputs[index] = copies.lookup(yielded);
    }
  }
  for (auto [index, result] : llvm::enumerate(scan.getResults()))
    result.replaceAllUsesWith(scan.isStacked(index) ? concat(entries[index], 0).value()
                                                    : inputs[index]);
  scan.erase();
}

/// Returns whether there was one. The rows are known beyond it only once it is unrolled.
bool unrollFirstThatMixesRows(ProgramOp program) {
  constexpr int64_t kMostOps = 200'000;
  const RowAnalysis analysis(program);
  for (ScanOp scan : program.getOps<ScanOp>()) {
    if (scan.getSteps() <= kMostOps / std::ssize(bodyOf(scan).getOperations()) &&
        mixesRows(scan, analysis)) {
      unroll(scan);
      return true;
    }
  }
  return false;
}

struct UnrollScans : impl::UnrollScansBase<UnrollScans> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      while (!program.getOps<ScanOp>().empty() && unrollFirstThatMixesRows(program))
        continue;
    getOperation().walk([](CountOp count) {
      if (!isa<ScanOp>(count->getParentOp()))
        return;
      Builder b(originOf(count), count);
      const auto number =
          static_cast<double>(product(pick(shapeOf(count.getInput()), count.getDims())));
      count.replaceAllUsesWith(constant(b, number, count.getType().getElementType()).value());
      count.erase();
    });
  }
};

} // namespace
} // namespace dtc
