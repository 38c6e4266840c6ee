#include "compiler/analysis/row_analysis.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

SmallVector<Cut> reductionsOver(const PartsByTensor &parts, Operation *op) {
  SmallVector<Cut> cuts;
  for (OpOperand &operand : op->getOpOperands()) {
    for (DimPart part : partsOf(parts, operand.get())) {
      std::optional<Cut> cut = cutThrough(op, operand.getOperandNumber(), part);
      if (cut && cut->reduction &&
          llvm::none_of(cuts, [&](const Cut &known) { return known.parts == cut->parts; }))
        cuts.push_back(*cut);
    }
  }
  return cuts;
}

} // namespace

RowAnalysis::RowAnalysis(ProgramOp program) : batchSize(program.getBatchSize()) {
  const InputRows inputs(program, batchSize);
  const int64_t size = inputs.groupSize;
  rows = followRows(program, inputs.groups());
  if (size == 1)
    return;
  groups = rows;
  members = followRows(program, inputs.members());
  // Groups that their members follow directly are plain rows.
  for (auto &[tensor, parts] : rows)
    for (DimPart &part : parts) {
      const DimPart member = {part.dim, size, part.stride / size};
      if (part.stride % size == 0 && llvm::is_contained(membersOf(tensor), member)) {
        part = {part.dim, batchSize, member.stride};
        llvm::erase(members[tensor], member);
      }
    }
}

ArrayRef<DimPart> RowAnalysis::rowsOf(Value tensor) const { return partsOf(rows, tensor); }

ArrayRef<DimPart> RowAnalysis::membersOf(Value tensor) const { return partsOf(members, tensor); }

SmallVector<Cut> RowAnalysis::reductionsOverRows(Operation *op) const {
  return reductionsOver(rows, op);
}

SmallVector<Cut> RowAnalysis::reductionsOverMembers(Operation *op) const {
  return reductionsOver(members, op);
}

int64_t RowAnalysis::rowPartsIn(CountOp count) const {
  return llvm::count_if(rowsOf(count.getInput()), [&](DimPart part) {
    return llvm::is_contained(count.getDims(), part.dim);
  });
}

Tensor RowAnalysis::rowAt(Builder &b, Value tensor, DimPart part) const {
  Tensor positions = positionsIn(b, shapeOf(tensor), part);
  return part.size == batchSize ? positions : positions * integer(b, rowsPerPosition(part));
}

Tensor RowAnalysis::rowOfMember(Builder &b, Value tensor, DimPart member) const {
  Tensor positions = positionsIn(b, shapeOf(tensor), member);
  ArrayRef<DimPart> group = partsOf(groups, tensor);
  return group.empty() ? positions : rowAt(b, tensor, group.front()) + positions;
}

Tensor realRows(Builder &b) { return runtimeScalar(b, "rows", b.getI64Type()); }

} // namespace dtc
