#include "compiler/fusion/libraries/attention/call.h"
#include "compiler/fusion/libraries/attention/cudnn.h"
#include "compiler/fusion/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMATTENTION
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// The runtime's own kernel takes the op's operands as they are.
bool callBuiltinKernel(Operation *op, const Attention &x, KernelTable &table) {
  const AttentionShape shape = x.shape(isa<AttentionGradientOp>(op));
  if (shape.dtype == DType::F64 || shape.mask == DType::F64)
    return false;
  Builder b(originOf(op), op);
  auto destinations = llvm::map_to_vector(op->getResults(), [](Value result) {
    return Destination(result, typeOf(result).getElementType());
  });
  AttentionCall{x, shape, op->getOperands()}.build(b, table, destinations);
  return true;
}

struct FormAttention : impl::FormAttentionBase<FormAttention> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    const Target target = Target::of(getOperation());
    for (Block *block : blocksOf(getOperation())) {
      bool hasChanged = false;
      for (Operation &op : *block) {
        auto gradient = dyn_cast<AttentionGradientOp>(op);
        if (!gradient && !isa<AttentionOp>(op))
          continue;
        const Attention x =
            gradient ? Attention::of(gradient) : Attention::of(cast<AttentionOp>(op));
        hasChanged |= target.attention.library == Target::Library::Cudnn
                          ? callCudnn(&op, x, target, {deterministic, queriesAtOnce}, table)
                          : callBuiltinKernel(&op, x, table);
      }
      if (hasChanged)
        eraseUnusedOps(*block);
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
