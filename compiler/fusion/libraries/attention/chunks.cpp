#include "compiler/fusion/libraries/attention/chunks.h"

#include "compiler/fusion/expansions.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

int64_t rowDimOf(Tensor x) { return x.rank() - 2; }
int64_t rowsOf(Tensor x) { return x.shape()[rowDimOf(x)]; }

Tensor padRows(Tensor x, int64_t before, int64_t rows) {
  return padAlong(x, rowDimOf(x), before, rows - before - rowsOf(x));
}

Tensor widened(Tensor x) {
  return x.elementType().isF64() ? x : convert(x, x.builder().getF32Type());
}

} // namespace

std::vector<AttentionRows> chunksOf(Builder &b, const Attention &attention, int64_t rows,
                                    int64_t multiple) {
  const int64_t queries = attention.queries(), count = llvm::divideCeilSigned(queries, rows);
  const int64_t size = llvm::divideCeilSigned(queries, count * multiple) * multiple;
  std::vector<AttentionRows> chunks;
  for (int64_t first = 0; first < queries; first += size)
    chunks.emplace_back(b, attention, first, std::min(size, queries - first));
  return chunks;
}

// What outlasts a chunk is materialized, so that the chunk's scores need not stay live.
void RowSum::add(Tensor term, int64_t firstRow) {
  if (!open.value()) {
    open = padRows(term, firstRow, firstRow + rowsOf(term));
    return;
  }
  const int64_t done = firstRow - openRow, shared = rowsOf(open) - done, dim = rowDimOf(term);
  if (shared > 0) {
    open = materialize(open);
    term = widened(padRows(sliceAlong(open, dim, done, shared), 0, rowsOf(term))) + widened(term);
  }
  if (done > 0) {
    Tensor part = shared > 0 ? sliceAlong(open, dim, 0, done) : padRows(open, 0, done);
    finished.push_back(materialize(convert(part, elementType)));
  }
  open = term;
  openRow = firstRow;
}

Tensor RowSum::all() const {
  SmallVector<Tensor> parts = finished;
  parts.push_back(convert(open, elementType));
  return padRows(concat(parts, rowDimOf(open)), 0, rows);
}

void eraseReplaced(Operation *op, Operation *before) {
  for (Operation *last = op; last != before;) {
    Operation *made = std::exchange(last, last->getPrevNode());
    if (made->use_empty())
      made->erase();
  }
}

} // namespace dtc::fusion
