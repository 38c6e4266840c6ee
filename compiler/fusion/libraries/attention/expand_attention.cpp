#include "compiler/fusion/libraries/attention/chunks.h"
#include "compiler/fusion/passes.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_EXPANDATTENTION
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Beyond this, chunks grow instead: each costs commands, and under a causal mask kernels too.
constexpr int64_t kMostChunks = 64;

SmallVector<Value> expand(AttentionOp op, const Attention &x, ArrayRef<AttentionRows> chunks) {
  RowSum output(x.queries(), typeOf(x.query).getElementType());
  RowSum statistics(x.queries(), x.wideType());
  for (const AttentionRows &chunk : chunks) {
    auto [mixed, numbers] = chunk.forward();
    output.add(mixed, chunk.first);
    statistics.add(numbers, chunk.first);
  }
  return {output.all(), statistics.all()};
}

SmallVector<Value> expand(AttentionGradientOp op, const Attention &x,
                          ArrayRef<AttentionRows> chunks) {
  const Type type = typeOf(x.query).getElementType();
  RowSum ofQuery(x.queries(), type), ofKey(x.keys(), type), ofValue(x.keys(), type);
  for (const AttentionRows &chunk : chunks) {
    auto terms = chunk.backward(op.getOutput(), op.getStatistics(), op.getGradient());
    ofQuery.add(terms.ofQuery, chunk.first);
    ofKey.add(terms.ofKey, chunk.firstKey);
    ofValue.add(terms.ofValue, chunk.firstKey);
  }
  return {ofQuery.all(), ofKey.all(), ofValue.all()};
}

struct ExpandAttention : impl::ExpandAttentionBase<ExpandAttention> {
  using Base::Base;

  // Gradients first: where their statistics are not needed after all, none are computed.
  void runOnOperation() override {
    expandAll<AttentionGradientOp>();
    expandAll<AttentionOp>();
  }

  template <typename Op>
  void expandAll() {
    getOperation().walk([&](Op op) {
      Builder b(originOf(op), op);
      Operation *before = op->getPrevNode();
      const Attention x = Attention::of(op);
      const int64_t size =
          std::max<int64_t>(rows, llvm::divideCeilSigned(x.queries(), kMostChunks));
      op->replaceAllUsesWith(expand(op, x, chunksOf(b, x, size)));
      eraseReplaced(op, before);
    });
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
