#include "runtime/data/io/stored_array.h"

#include "support/error.h"

#include <algorithm>
#include <cstring>

namespace dtc::data {

void StoredArray::read(int64_t first, int64_t count, std::byte *target) const {
  bytes->read(offset + first * elementBytes, count * elementBytes, target);
  if (bigEndian)
    for (int64_t i = 0; i < count; ++i)
      std::reverse(target + i * elementBytes, target + (i + 1) * elementBytes);
  if (!isUnsigned || elementBytes == 1)
    return;
  // Widening runs backwards, so that it never overwrites what it has yet to read.
  const int64_t wide = bytesOf(spec.dtype);
  for (int64_t i = count - 1; i >= 0; --i) {
    int64_t value = 0;
    std::memcpy(&value, target + i * elementBytes, elementBytes);
    if (value < 0)
      throw InputError("{}: element {} is too large for i64", bytes->name(), first + i);
    std::memcpy(target + i * wide, &value, wide);
  }
}

StoredArray StoredArray::rowMajor() const {
  if (!columnMajor || spec.shape.size() < 2 || spec.elements() == 0)
    return *this;
  constexpr int64_t kBlockBytes = 4 << 20;
  const int64_t rows = spec.shape[0], columns = spec.elements() / rows, size = bytesOf(spec.dtype);
  const int64_t blockRows = std::clamp<int64_t>(kBlockBytes / (columns * size), 1, rows);
  std::vector<std::byte> block(blockRows * columns * size), column(blockRows * size);
  const auto ordered = std::make_shared<Spool>(bytes->name());
  for (int64_t first = 0; first < rows; first += blockRows) {
    const int64_t count = std::min(blockRows, rows - first);
    for (int64_t stored = 0; stored < columns; ++stored) {
      int64_t place = 0, rest = stored;
      for (size_t dim = 1; dim < spec.shape.size(); rest /= spec.shape[dim++])
        place = place * spec.shape[dim] + rest % spec.shape[dim];
      read(stored * rows + first, count, column.data());
      for (int64_t row = 0; row < count; ++row)
        std::memcpy(&block[(row * columns + place) * size], &column[row * size], size);
    }
    ordered->append(block.data(), count * columns * size);
  }
  return {.bytes = ordered, .spec = spec};
}

} // namespace dtc::data
