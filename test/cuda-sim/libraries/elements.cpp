#include "test/cuda-sim/libraries/elements.h"

#include <numeric>

namespace cudasim {
namespace {

/// Calls `visit` with each element, as a T, in the order of a dense copy. A const T only reads.
template <typename T, typename Visit>
void forElements(const StridedTensor &tensor, Visit visit) {
  if (tensor.count() == 0)
    return;
  T *row = reinterpret_cast<T *>(gpu().use(tensor.range(), !std::is_const_v<T>, tensor.name));
  std::vector<int64_t> index(tensor.sizes.size() - 1);
  int64_t length = tensor.sizes.back(), stride = tensor.strides.back();
  for (int64_t rows = tensor.count() / length; rows > 0; --rows) {
    for (int64_t i = 0; i < length; ++i)
      visit(row[i * stride]);
    for (size_t dim = index.size(); dim-- > 0;) {
      row += tensor.strides[dim];
      if (++index[dim] < tensor.sizes[dim])
        break;
      row -= tensor.strides[dim] * std::exchange(index[dim], 0);
    }
  }
}

/// Keeps 10 bits of the fraction.
float toTf32(float value) {
  return std::isfinite(value)
             ? std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU)
             : value;
}

} // namespace

int64_t StridedTensor::count() const {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

Range StridedTensor::range() const {
  int64_t last = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    last += (sizes[dim] - 1) * strides[dim];
  return {address, static_cast<uint64_t>(count() == 0 ? 0 : (last + 1) * bytesOf(element))};
}

std::vector<double> StridedTensor::read(bool roundToTf32) const {
  std::vector<double> values(count());
  double *next = values.data();
  if (element == Element::F64)
    forElements<const double>(*this, [&](double value) { *next++ = value; });
  else if (element == Element::F32)
    forElements<const float>(*this,
                             [&](float value) { *next++ = roundToTf32 ? toTf32(value) : value; });
  else
    forElements<const uint16_t>(*this, [&](uint16_t bits) {
      *next++ = element == Element::F16 ? Half::widen(bits) : BrainFloat::widen(bits);
    });
  return values;
}

void StridedTensor::write(const std::vector<double> &values) const {
  const double *next = values.data();
  if (element == Element::F64)
    forElements<double>(*this, [&](double &value) { value = *next++; });
  else if (element == Element::F32)
    forElements<float>(*this, [&](float &value) { value = static_cast<float>(*next++); });
  else
    forElements<uint16_t>(*this, [&](uint16_t &bits) {
      bits = element == Element::F16 ? Half::narrow(*next++) : BrainFloat::narrow(*next++);
    });
}

void StridedTensor::blendInto(std::vector<double> &values, double alpha, double beta) const {
  for (double &value : values)
    value *= alpha;
  if (beta != 0)
    std::ranges::transform(values, read(), values.begin(),
                           [&](double value, double prior) { return value + beta * prior; });
}

void useWorkspace(Range workspace) {
  std::byte *data = gpu().write(workspace, "the workspace");
  uint64_t bytes = std::min<uint64_t>(workspace.bytes, 1024);
  std::fill_n(data, bytes, std::byte{0xFF});
  std::fill_n(data + workspace.bytes - bytes, bytes, std::byte{0xFF});
}

} // namespace cudasim
