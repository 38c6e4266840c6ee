#include "compiler/simplify/selection.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// Cuts dimensions so that each part is one. Returns the shape, and where the parts are in it.
std::pair<Dims, Dims> isolate(DimsRef shape, ArrayRef<DimPart> parts) {
  Dims apart, places(parts.size());
  for (auto [dim, size] : llvm::enumerate(shape)) {
    auto inside = llvm::filter_to_vector(range(0, std::ssize(parts)), [&](int64_t i) {
      return parts[i].dim == static_cast<int64_t>(dim);
    });
    llvm::stable_sort(inside, [&](int64_t i, int64_t j) {
      return std::pair(parts[i].stride, parts[i].size) > std::pair(parts[j].stride, parts[j].size);
    });
    int64_t left = size;
    for (int64_t i : inside) {
      if (left > parts[i].period())
        apart.push_back(left / parts[i].period());
      places[i] = std::ssize(apart);
      apart.push_back(parts[i].size);
      left = parts[i].stride;
    }
    if (left > 1 || inside.empty())
      apart.push_back(left);
  }
  return {apart, places};
}

} // namespace

std::optional<Selection> Selection::of(SliceOp slice) {
  std::optional<Selection> best;
  for (auto [dim, size, start, step, length] : llvm::enumerate(
           shapeOf(slice.getInput()), slice.getStarts(), slice.getSteps(), shapeOf(slice)))
    if (step == 1 && (!best || length * best->part.size < best->length() * size))
      best = {{.dim = static_cast<int64_t>(dim), .size = size}, start, start + length};
  return best;
}

std::optional<Selection> Selection::of(GatherOp gather) {
  if (gather.getBatchDims() != 1)
    return std::nullopt;
  DimsRef table = shapeOf(gather.getTable());
  return Selection{.part = {.dim = 1, .size = table[1]},
                   .end = product(shapeOf(gather.getIndices()).drop_front()),
                   .indices = gather.getIndices(),
                   .rows = {.dim = 0, .size = table[0]}};
}

std::optional<Selection> Selection::unionWith(const Selection &other) const {
  if (part != other.part || indices != other.indices || rows != other.rows)
    return std::nullopt;
  return Selection{part, std::min(first, other.first), std::max(end, other.end), indices, rows};
}

Dims Selection::shapeFrom(DimsRef whole) const {
  Dims shape(whole);
  shape[part.dim] = shape[part.dim] / part.size * length();
  return shape;
}

Tensor Selection::takeFrom(Tensor whole) const {
  if (!indices)
    return takeFrom(whole, {part, 0, part.size});
  auto [apart, places] = isolate(whole.shape(), {rows, part});
  Dims order = join({places, otherDims(std::ssize(apart), places)}), back(order.size());
  for (auto [place, dim] : llvm::enumerate(order))
    back[dim] = place;
  Tensor picked = gather(transpose(reshape(whole, apart), order),
                         reshape(whole.wrap(indices), {rows.size, length()}), /*batchDims=*/1);
  return reshape(transpose(picked, back), shapeFrom(whole.shape()));
}

Tensor Selection::takeFrom(Tensor x, const Selection &held) const {
  if (held.length() == length())
    return x;
  DimPart kept = {part.dim, held.length(), part.stride};
  auto [apart, places] = isolate(x.shape(), {kept});
  return reshape(sliceAlong(reshape(x, apart), places[0], first - held.first, length()),
                 Selection{kept, first, end}.shapeFrom(x.shape()));
}

} // namespace dtc
