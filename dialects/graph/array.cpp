#include "dialects/graph/array.h"

#include <numeric>

using namespace mlir;

namespace dtc::graph {
namespace {

int64_t positionOf(DimsRef index, DimsRef shape) {
  int64_t position = 0;
  for (auto [i, size] : llvm::zip_equal(index, shape)) {
    assert(i >= 0 && i < size);
    position = position * size + i;
  }
  return position;
}

} // namespace

Number Number::of(double value, Type type) {
  if (isa<FloatType>(type))
    return ofReal(value);
  return ofInteger(type.isInteger(1) ? value != 0 : static_cast<int64_t>(value));
}

Array::Array(DenseElementsAttr literal) : type(cast<RankedTensorType>(literal.getType())) {
  if (isa<FloatType>(type.getElementType())) {
    for (const APFloat &value : literal.getValues<APFloat>())
      elements.push_back(Number::ofReal(value.convertToDouble()));
    return;
  }
  for (const APInt &value : literal.getValues<APInt>())
    elements.push_back(
        Number::ofInteger(value.getBitWidth() == 1 ? value.isOne() : value.getSExtValue()));
}

Number &Array::operator[](DimsRef index) { return elements[positionOf(index, shape())]; }

const Number &Array::operator[](DimsRef index) const {
  return elements[positionOf(index, shape())];
}

DenseElementsAttr Array::toLiteral() const {
  if (auto floatType = dyn_cast<FloatType>(type.getElementType())) {
    auto round = [&](const Number &element) {
      APFloat value(element.real);
      bool inexact = false;
      value.convert(floatType.getFloatSemantics(), APFloat::rmNearestTiesToEven, &inexact);
      return value;
    };
    return DenseElementsAttr::get(type, llvm::to_vector(llvm::map_range(elements, round)));
  }
  auto truncate = [&](const Number &element) {
    return APInt(64, element.integer).trunc(type.getElementTypeBitWidth());
  };
  return DenseElementsAttr::get(type, llvm::to_vector(llvm::map_range(elements, truncate)));
}

int64_t product(DimsRef sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

Dims pick(DimsRef values, DimsRef indices) {
  Dims picked;
  for (int64_t i : indices)
    picked.push_back(values[i]);
  return picked;
}

Dims range(int64_t first, int64_t end) { return llvm::to_vector(llvm::seq(first, end)); }

Dims otherDims(int64_t rank, DimsRef dims) {
  Dims others = range(0, rank);
  llvm::erase_if(others, [&](int64_t dim) { return llvm::is_contained(dims, dim); });
  return others;
}

Dims join(std::initializer_list<DimsRef> parts) {
  Dims joined;
  for (DimsRef part : parts)
    llvm::append_range(joined, part);
  return joined;
}

void forEachIndex(DimsRef shape, function_ref<void(DimsRef)> visit) {
  Dims index(shape.size(), 0);
  for (int64_t left = product(shape); left > 0; --left) {
    visit(index);
    for (size_t dim = shape.size(); dim > 0 && ++index[dim - 1] == shape[dim - 1]; --dim)
      index[dim - 1] = 0;
  }
}

} // namespace dtc::graph
