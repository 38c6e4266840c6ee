#include "compiler/analysis/batch_rows.h"

#include "compiler/analysis/inlined_view.h"
#include "compiler/analysis/parts.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/control.h"

#include <numeric>

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// How many positions of `part` must stay together for it to lie in one dimension of the result.
int64_t bundleFor(ReshapeOp op, DimPart part) {
  const int64_t stride = part.stride * product(shapeOf(op.getInput()).drop_front(part.dim + 1));
  for (int64_t inner = op.getType().getNumElements(); int64_t length : shapeOf(op)) {
    inner /= length;
    const int64_t bundle = std::lcm(inner, stride) / stride;
    if (bundle < part.size && part.size % bundle == 0)
      return bundle;
  }
  return 1;
}

/// Follows a part of the inputs to the first reshape that it could pass only in bundles.
int64_t firstBundle(const InlinedView &view, DimPart ofInputs) {
  DenseMap<Value, DimPart> parts;
  auto partOf = [&](Value operand) -> std::optional<DimPart> {
    for (Value source : view.sourcesOf(operand))
      if (auto found = parts.find(source); found != parts.end())
        return found->second;
    return std::nullopt;
  };
  for (Operation *op : view.ops()) {
    if (isa<InputOp>(op))
      parts[op->getResult(0)] = ofInputs;
    for (OpOperand &operand : op->getOpOperands()) {
      const std::optional<DimPart> arriving = partOf(operand.get());
      if (!arriving)
        continue;
      if (std::optional<Cut> cut = cutThrough(op, operand.getOperandNumber(), *arriving)) {
        for (OpResult result : op->getResults())
          if (auto part = cut->parts[tensorIndexOf(result)])
            parts[result] = *part;
        break;
      }
      if (auto reshape = dyn_cast<ReshapeOp>(op))
        if (int64_t bundle = bundleFor(reshape, *arriving); bundle > 1)
          return bundle;
    }
  }
  return 1;
}

} // namespace

InputRows::InputRows(ProgramOp program, int64_t count) : count(count) {
  if (count < 2)
    return;
  const InlinedView view(program);
  for (int64_t bundle = 0; bundle != 1 && groupSize < count; groupSize *= bundle)
    bundle = firstBundle(view, groups());
}

int64_t rowsPerMicroBatch(ProgramOp program) {
  auto inputs = program.getOps<InputOp>();
  return inputs.empty() ? 0 : shapeOf(*inputs.begin()).front() / microBatchesOf(program);
}

PartsByTensor followRows(ProgramOp program, DimPart ofInputs) {
  const InlinedView view(program);
  PartsByTensor parts;
  SmallVector<std::pair<Value, DimPart>> pending;
  auto mark = [&](Value tensor, DimPart part) {
    auto read = tensor.getDefiningOp<ReadOp>();
    if ((read && !bringsRows(read)) || llvm::is_contained(partsOf(parts, tensor), part))
      return;
    parts[tensor].push_back(part);
    pending.emplace_back(tensor, part);
  };
  auto spread = [&](Operation *op, unsigned tensor, DimPart part) {
    if (std::optional<Cut> cut = cutThrough(op, tensor, part))
      for (auto [other, otherPart] : llvm::enumerate(cut->parts))
        if (otherPart)
          mark(tensorOf(op, other), *otherPart);
  };

  for (Operation *op : view.ops())
    if (bringsRows(op))
      mark(op->getResult(0), ofInputs);
  while (!pending.empty()) {
    auto [tensor, part] = pending.pop_back_val();
    spread(tensor.getDefiningOp(), tensorIndexOf(cast<OpResult>(tensor)), part);
    for (Value source : view.sourcesOf(tensor))
      mark(source, part);
    for (OpOperand *use : view.usesOf(tensor)) {
      mark(use->get(), part);
      spread(use->getOwner(), use->getOperandNumber(), part);
    }
  }
  return parts;
}

} // namespace dtc
