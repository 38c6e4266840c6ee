#include "compiler/analysis/row_groups.h"

#include "compiler/analysis/parts.h"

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
int64_t firstBundle(ProgramOp program, DimPart ofInputs) {
  DenseMap<Value, DimPart> parts;
  for (Operation &op : *program.getBody()) {
    if (isa<InputOp>(op))
      parts[op.getResult(0)] = ofInputs;
    for (OpOperand &operand : op.getOpOperands()) {
      auto found = parts.find(operand.get());
      if (found == parts.end())
        continue;
      if (std::optional<Cut> cut = cutThrough(&op, operand.getOperandNumber(), found->second)) {
        for (OpResult result : op.getResults())
          if (auto part = cut->parts[op.getNumOperands() + result.getResultNumber()])
            parts[result] = *part;
        break;
      }
      if (auto reshape = dyn_cast<ReshapeOp>(op))
        if (int64_t bundle = bundleFor(reshape, found->second); bundle > 1)
          return bundle;
    }
  }
  return 1;
}

} // namespace

int64_t rowGroupSize(ProgramOp program, int64_t rows) {
  int64_t size = 1;
  for (int64_t bundle = 0; bundle != 1 && size < rows; size *= bundle)
    bundle = firstBundle(program, {.size = rows / size, .stride = size});
  return size;
}

} // namespace dtc
