// Expressions over the micro-batches of a flat program. control_ops.td describes the ops.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc::graph {

inline Tensor iteration(Builder &b) {
  return {b, IterationOp::create(b, mlir::RankedTensorType::get({}, b.getI64Type()))};
}

inline Tensor accumulate(Reduction reduction, Tensor term) {
  return term.wrap(AccumulateOp::create(term.builder(), term.type(), reduction, term.value()));
}

/// The current micro-batch's share of `all`, which has the rows of `count`.
inline Tensor currentRows(Tensor all, int64_t count) {
  Dims apart = join({{count, all.shape().front() / count}, all.shape().drop_front()});
  return gather(reshape(all, apart), iteration(all.builder()), /*batchDims=*/0);
}

/// The values of `x` for all `count` micro-batches, along a new leading dimension.
inline Tensor stackMicroBatches(Tensor x, int64_t count) {
  Builder &b = x.builder();
  Tensor isOwn = equal(iotaAlong(b, join({{count}, x.shape()}), 0), iteration(b));
  return accumulate(x.elementType().isInteger(1) ? Reduction::Max : Reduction::Sum,
                    select(isOwn, x, fullLike(x, 0)));
}

} // namespace dtc::graph
