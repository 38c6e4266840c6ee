#include "formats/weights/file_tensor.h"

#include "formats/plan/element_types.h"
#include "formats/weights/pieces.h"

#include <algorithm>

namespace dtc::weights {
namespace {

/// Bits, so that a NaN equals itself.
std::vector<uint64_t> readBits(const FileTensor &tensor, const Shard &box) {
  std::vector<StoredPart> parts;
  std::ranges::transform(tensor.pieces, std::back_inserter(parts), storedPartOf);
  std::vector<uint64_t> bits(box.elements());
  PartReader().read(parts, box, DType::F64, reinterpret_cast<std::byte *>(bits.data()));
  return bits;
}

} // namespace

FileTensor FileTensor::stored(const InputFile &file, const std::string &name,
                              const StoredTensor &tensor) {
  const std::vector<int64_t> &shape = tensor.spec.shape;
  const fb::PieceT whole{.path = file.path(),
                         .file_bytes = file.size(),
                         .file_offset = tensor.offset,
                         .dtype = toPlanType(tensor.spec.dtype),
                         .strides = Shard::whole(shape).strides(),
                         .start = std::vector<int64_t>(shape.size()),
                         .shape = shape};
  return {tensor.spec, {whole}, name};
}

FileTensor FileTensor::concat(const std::vector<FileTensor> &parts, size_t dim) {
  FileTensor result{parts.front().spec, {}, parts.front().nameInFile};
  int64_t &length = result.spec.shape[dim];
  length = 0;
  for (const FileTensor &part : parts) {
    for (const fb::PieceT &piece : part.pieces)
      result.pieces.emplace_back(piece).start[dim] += length;
    length += part.spec.shape[dim];
  }
  return result;
}

FileTensor FileTensor::transposed() const {
  auto swapLast = [](std::vector<int64_t> &values) {
    if (values.size() >= 2)
      std::swap(values.back(), values[values.size() - 2]);
  };
  FileTensor result = *this;
  swapLast(result.spec.shape);
  for (fb::PieceT &piece : result.pieces)
    for (std::vector<int64_t> *values : {&piece.strides, &piece.start, &piece.shape})
      swapLast(*values);
  return result;
}

FileTensor FileTensor::unsqueezed() const {
  FileTensor result = *this;
  result.spec.shape.insert(result.spec.shape.begin(), 1);
  for (fb::PieceT &piece : result.pieces) {
    piece.strides.insert(piece.strides.begin(), spec.elements());
    piece.start.insert(piece.start.begin(), 0);
    piece.shape.insert(piece.shape.begin(), 1);
  }
  return result;
}

FileTensor FileTensor::slice(size_t dim, int64_t start, int64_t length) const {
  FileTensor result{spec, {}, nameInFile};
  result.spec.shape[dim] = length;
  for (fb::PieceT piece : pieces) {
    const int64_t first = std::max(piece.start[dim], start);
    const int64_t end = std::min(piece.start[dim] + piece.shape[dim], start + length);
    if (first >= end)
      continue;
    piece.file_offset +=
        (first - piece.start[dim]) * piece.strides[dim] * bytesOf(toDType(piece.dtype));
    piece.start[dim] = first - start;
    piece.shape[dim] = end - first;
    result.pieces.push_back(std::move(piece));
  }
  return result;
}

bool FileTensor::hasValuesOf(const FileTensor &other) const {
  constexpr int64_t kBlockElements = int64_t{1} << 16;
  auto agreeIn = [&](const Shard &box) { return readBits(*this, box) == readBits(other, box); };
  if (spec.elements() <= kBlockElements)
    return agreeIn(Shard::whole(spec.shape));
  const int64_t rows = spec.shape[0];
  const int64_t step = std::max<int64_t>(kBlockElements / (spec.elements() / rows), 1);
  std::vector<int64_t> block = spec.shape;
  for (std::vector<int64_t> start(block.size()); start[0] < rows; start[0] += step) {
    block[0] = std::min(step, rows - start[0]);
    if (!agreeIn(Shard::box(start, block)))
      return false;
  }
  return true;
}

} // namespace dtc::weights
