#include "compiler/analysis/parts.h"

using namespace mlir;

namespace dtc {

using namespace graph;

bool areDisjoint(DimPart a, DimPart b) {
  if (a.dim != b.dim)
    return true;
  return a.period() != b.period() && (a.stride % b.period() == 0 || b.stride % a.period() == 0);
}

Tensor positionsIn(Builder &b, DimsRef shape, DimPart part) {
  int64_t length = shape[part.dim];
  Tensor positions = iota(b, {part.size});
  if (length != part.size)
    positions = reshape(broadcast(positions, {length / part.period(), part.size, part.stride}, {1}),
                        {length});
  return broadcast(positions, shape, {part.dim});
}

Tensor maskFrom(Tensor x, DimPart part, Tensor limit, Reduction reduction) {
  Builder &b = x.builder();
  Tensor identity = constant(b, identityOf(reduction, x.elementType()), x.elementType());
  return select(positionsIn(b, x.shape(), part) < limit, x, identity);
}

} // namespace dtc
