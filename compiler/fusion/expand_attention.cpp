#include "compiler/fusion/expansions.h"
#include "compiler/passes.h"
#include "dialects/graph/attention.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_EXPANDATTENTION
#include "compiler/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Beyond this, chunks grow instead: each costs commands, and under a causal mask kernels too.
constexpr int64_t kMostChunks = 64;

std::vector<AttentionRows> chunksOf(Builder &b, const Attention &attention, int64_t rows) {
  int64_t queries = attention.queries();
  int64_t count = std::min(llvm::divideCeilSigned(queries, rows), kMostChunks);
  int64_t size = llvm::divideCeilSigned(queries, count);
  std::vector<AttentionRows> chunks;
  for (int64_t first = 0; first < queries; first += size)
    chunks.emplace_back(b, attention, first, std::min(size, queries - first));
  return chunks;
}

/// Each part is finished before the next is begun, so that its scores can go.
class Rows {
public:
  explicit Rows(size_t chunks) : isCut(chunks > 1) {}

  void add(Tensor part) { parts.push_back(isCut ? settle(part) : part); }
  Value all() const { return isCut ? concat(parts, parts.front().rank() - 2) : parts.front(); }

private:
  bool isCut;
  SmallVector<Tensor> parts;
};

SmallVector<Value> expand(AttentionOp op, ArrayRef<AttentionRows> chunks) {
  Rows output(chunks.size()), statistics(chunks.size());
  for (const AttentionRows &chunk : chunks) {
    auto [mixed, numbers] = chunk.forward();
    output.add(mixed);
    if (!op.getStatistics().use_empty())
      statistics.add(numbers);
  }
  return {output.all(), op.getStatistics().use_empty() ? nullptr : statistics.all()};
}

SmallVector<Value> expand(AttentionGradientOp op, ArrayRef<AttentionRows> chunks) {
  Type type = op.getQuery().getType().getElementType();
  int64_t keys = Attention::of(op).keys();
  auto padTo = [](Tensor some, int64_t rows) {
    return padAlong(some, some.rank() - 2, 0, rows - some.shape().drop_back().back());
  };
  auto add = [&](Tensor &sum, Tensor term) {
    sum = sum.value() ? settle(padTo(sum, term.shape().drop_back().back()) + term) : term;
  };
  Rows ofQuery(chunks.size());
  Tensor ofKey, ofValue;
  for (const AttentionRows &chunk : chunks) {
    auto terms = chunk.backward(op.getOutput(), op.getStatistics(), op.getGradient());
    ofQuery.add(convert(terms.ofQuery, type));
    add(ofKey, terms.ofKey);
    add(ofValue, terms.ofValue);
  }
  return {ofQuery.all(), convert(padTo(ofKey, keys), type), convert(padTo(ofValue, keys), type)};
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
      Builder b(op.getLoc(), op);
      Operation *before = op->getPrevNode();
      for (auto [result, value] :
           llvm::zip_equal(op->getResults(), expand(op, chunksOf(b, Attention::of(op), rows))))
        if (value)
          result.replaceAllUsesWith(value);
      for (Operation *last = op; last != before;) {
        Operation *made = std::exchange(last, last->getPrevNode());
        if (made->use_empty())
          made->erase();
      }
    });
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
