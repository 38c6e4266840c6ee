#include "dialects/kernel/kernel.h"
#include "formats/plan/attention_buffers.h"

using namespace mlir;

namespace dtc::kernel {
namespace {

using graph::Dims;
using graph::DimsRef;

AttentionShape shapeOf(AttentionOp op) {
  return {.dtype = graph::dtypeOf(op.getType()),
          .isGradient = op.getGradient(),
          .queries = op.getQueries(),
          .keys = op.getKeys(),
          .keyWidth = op.getKeyWidth(),
          .valueWidth = op.getValueWidth(),
          .band = {op.getLeft(), op.getRight()},
          .mask = op.getMask() ? std::optional(graph::dtypeOf(*op.getMask())) : std::nullopt,
          .hasPositions = op.getPositions(),
          .hasSegments = op.getSegments(),
          .drops = !op.getDropout().isZero(),
          .group = op.getGroup(),
          .joinsGradients = op.getJoined(),
          .isCudnn = op.getScratch() > 0};
}

} // namespace

LogicalResult AttentionOp::verify() {
  if (*llvm::min_element(
          graph::join({getBatch(), {getQueries(), getKeys(), getKeyWidth(), getValueWidth()}})) < 1)
    return emitOpError("needs positive sizes");
  if (getGroup() != 1 &&
      (getGroup() < 1 || getBatch().empty() || getBatch().back() % getGroup() != 0))
    return emitOpError("needs heads that form whole groups");
  if (getJoined() && !getGradient())
    return emitOpError("has no gradients to join");
  std::vector<AttentionBuffer> buffers = shapeOf(*this).buffers();
  if (getLayouts().size() != buffers.size())
    return emitOpError() << "needs " << buffers.size() << " layouts";
  for (auto [buffer, attribute] : llvm::zip_equal(buffers, getLayouts())) {
    DimsRef layout = cast<DenseI64ArrayAttr>(attribute);
    if (layout.size() != getBatch().size() + 3 || *llvm::min_element(layout) < 0 ||
        (buffer.needsContiguousRows() && layout.back() != 1))
      return emitOpError() << "cannot take the layout " << attribute;
  }
  return success();
}

Dims AttentionOp::getBufferSizes() {
  const AttentionShape shape = shapeOf(*this);
  Dims sizes(shape.slotOf(getLayouts().size() - 1, getLayouts().size()) + 1);
  for (auto [index, buffer, layout] : llvm::enumerate(shape.buffers(), getLayouts())) {
    int64_t &size = sizes[shape.slotOf(index, getLayouts().size())];
    size = std::max(size,
                    reachOf(cast<DenseI64ArrayAttr>(layout),
                            shape.batchOf(buffer, getBatch().vec()), buffer.rows, buffer.columns));
  }
  if (getScratch() > 0)
    sizes.push_back(getScratch());
  return sizes;
}

SmallVector<Type> AttentionOp::getElementTypes() {
  SmallVector<Type> types;
  for (const AttentionBuffer &buffer : shapeOf(*this).buffers())
    types.push_back(graph::elementTypeOf(getContext(), buffer.dtype));
  if (getJoined())
    types.pop_back_n(2);
  if (getScratch() > 0)
    types.push_back(IntegerType::get(getContext(), 8));
  return types;
}

unsigned AttentionOp::getNumOutputs() {
  const unsigned gradients = getJoined() ? 1 : 3;
  return (getGradient() ? gradients : 2) + (getScratch() > 0);
}

int64_t AttentionOp::getFlops() { return graph::product(getBatch()) * shapeOf(*this).flops(); }

} // namespace dtc::kernel
