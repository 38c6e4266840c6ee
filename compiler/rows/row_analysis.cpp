#include "compiler/rows/row_analysis.h"

#include "dialects/graph/carried.h"

using namespace mlir;

namespace dtc {

using namespace graph;

RowAnalysis::RowAnalysis(ProgramOp program) {
  SmallVector<std::pair<Value, DimPart>> pending;
  auto mark = [&](Value tensor, DimPart part) {
    auto read = tensor.getDefiningOp<ReadOp>();
    if ((read && !bringsRows(read)) || llvm::is_contained(rowsOf(tensor), part))
      return;
    rows[tensor].push_back(part);
    pending.emplace_back(tensor, part);
  };
  auto spread = [&](Operation *op, unsigned tensor, DimPart part) {
    if (std::optional<Cut> cut = cutThrough(op, tensor, part))
      for (auto [other, otherPart] : llvm::enumerate(cut->parts))
        if (otherPart)
          mark(tensorOf(op, other), *otherPart);
  };

  for (Operation &op : *program.getBody())
    if (bringsRows(&op))
      mark(op.getResult(0), {.dim = 0, .size = program.getBatchSize()});
  while (!pending.empty()) {
    auto [tensor, part] = pending.pop_back_val();
    Operation *source = tensor.getDefiningOp();
    spread(source, source->getNumOperands() + cast<OpResult>(tensor).getResultNumber(), part);
    for (OpOperand &use : tensor.getUses())
      spread(use.getOwner(), use.getOperandNumber(), part);
  }
}

ArrayRef<DimPart> RowAnalysis::rowsOf(Value tensor) const {
  auto found = rows.find(tensor);
  return found == rows.end() ? ArrayRef<DimPart>() : found->second;
}

SmallVector<Cut> RowAnalysis::reductionsOverRows(Operation *op) const {
  SmallVector<Cut> cuts;
  for (OpOperand &operand : op->getOpOperands()) {
    for (DimPart part : rowsOf(operand.get())) {
      std::optional<Cut> cut = cutThrough(op, operand.getOperandNumber(), part);
      if (cut && cut->reduction &&
          llvm::none_of(cuts, [&](const Cut &known) { return known.parts == cut->parts; }))
        cuts.push_back(*cut);
    }
  }
  return cuts;
}

int64_t RowAnalysis::rowPartsIn(CountOp count) const {
  return llvm::count_if(rowsOf(count.getInput()), [&](DimPart part) {
    return llvm::is_contained(count.getDims(), part.dim);
  });
}

Tensor realRows(Builder &b) { return runtimeScalar(b, "rows", b.getI64Type()); }

} // namespace dtc
