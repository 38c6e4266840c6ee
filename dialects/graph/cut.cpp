#include "dialects/graph/cut.h"

#include "dialects/graph/scan.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// The elements that follow one step of `dim` among the dimensions of `use`.
int64_t innerSize(DimsRef shape, const FactorUse &use, int64_t dim) {
  return product(shape.slice(dim + 1, use.first + use.count - dim - 1));
}

/// Finds the one dimension that holds a part of all the dimensions of `use`, taken as one.
std::optional<DimPart> locate(DimsRef shape, const FactorUse &use, int64_t size, int64_t stride) {
  std::optional<DimPart> found;
  for (int64_t dim : range(use.first, use.first + use.count)) {
    int64_t inner = innerSize(shape, use, dim);
    // A batch of one row fits in several. A dimension that has the size 1 is the likeliest.
    if (stride % inner == 0 && (inner * shape[dim]) % (size * stride) == 0 &&
        (!found || (shape[dim] == 1 && shape[found->dim] > 1)))
      found = DimPart{dim, size, stride / inner};
  }
  return found;
}

std::optional<Cut> cutAlong(Operation *op, const Factor &factor, int64_t size, int64_t stride) {
  if (factor.splittableSize % (size * stride) != 0)
    return std::nullopt;
  Cut cut{.reduction = factor.reduction, .isLookedUp = factor.isLookedUp};
  cut.parts.resize(op->getNumOperands() + op->getNumResults());
  for (const FactorUse &use : factor.uses) {
    cut.parts[use.tensorIndex] = locate(shapeOf(tensorOf(op, use.tensorIndex)), use, size, stride);
    if (!cut.parts[use.tensorIndex])
      return std::nullopt;
  }
  return cut;
}

} // namespace

Value tensorOf(Operation *op, unsigned tensor) {
  unsigned operands = op->getNumOperands();
  return tensor < operands ? op->getOperand(tensor) : op->getResult(tensor - operands);
}

std::optional<Cut> cutThrough(Operation *op, unsigned tensor, DimPart part, bool withLookups) {
  if (auto scan = dyn_cast<ScanOp>(op))
    return cutThroughBody(scan, tensor, part);
  auto shardable = dyn_cast<Shardable>(op);
  if (!shardable)
    return std::nullopt;
  DimsRef shape = shapeOf(tensorOf(op, tensor));
  for (const Factor &factor : shardable.getFactors())
    for (const FactorUse &use : factor.uses)
      if (use.tensorIndex == tensor && use.first <= part.dim && part.dim < use.first + use.count &&
          (withLookups || !factor.isLookedUp))
        return cutAlong(op, factor, part.size, part.stride * innerSize(shape, use, part.dim));
  return std::nullopt;
}

} // namespace dtc::graph
