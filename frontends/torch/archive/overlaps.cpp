#include "frontends/torch/archive/overlaps.h"

#include <algorithm>

namespace dtc::torch {
namespace {

/// The bytes of the file from a tensor's first element to its last.
struct Stretch {
  const std::string *name;
  const StoredTensor *tensor;
  int64_t first, end;
};

Stretch stretchOf(const std::string &name, const StoredTensor &tensor) {
  int64_t elements = 1;
  for (size_t dim = 0; dim < tensor.strides.size(); ++dim)
    elements += (tensor.spec.shape[dim] - 1) * tensor.strides[dim];
  const int64_t first = *tensor.fileOffset;
  return {&name, &tensor, first, first + elements * bytesOf(tensor.spec.dtype)};
}

/// Where each element starts, in ascending order.
std::vector<int64_t> offsetsOf(const StoredTensor &tensor) {
  std::vector<int64_t> offsets = {*tensor.fileOffset};
  for (size_t dim = 0; dim < tensor.strides.size(); ++dim) {
    const size_t count = offsets.size();
    for (int64_t step = 1; step < tensor.spec.shape[dim]; ++step)
      for (size_t i = 0; i < count; ++i)
        offsets.push_back(offsets[i] + step * tensor.strides[dim] * bytesOf(tensor.spec.dtype));
  }
  std::ranges::sort(offsets);
  return offsets;
}

/// Stretches can cross without that: the left and the right half of a matrix share no element.
bool shareAnElement(const Stretch &a, const Stretch &b) {
  auto hasGaps = [](const Stretch &x) { return x.tensor->spec.bytes() < x.end - x.first; };
  if (a.tensor->spec.dtype != b.tensor->spec.dtype || !hasGaps(a) || !hasGaps(b))
    return true;
  const std::vector<int64_t> taken = offsetsOf(*a.tensor);
  return std::ranges::any_of(offsetsOf(*b.tensor), [&](int64_t offset) {
    return std::ranges::binary_search(taken, offset);
  });
}

} // namespace

std::map<std::string, std::string> findOverlaps(const Archive &archive) {
  std::vector<Stretch> stretches;
  for (const auto &[name, tensor] : archive.tensors)
    if (tensor.fileOffset)
      stretches.push_back(stretchOf(name, tensor));
  std::ranges::stable_sort(stretches, {}, &Stretch::first);

  std::map<std::string, std::string> overlaps;
  for (auto a = stretches.begin(); a != stretches.end(); ++a)
    for (auto b = std::next(a); b != stretches.end() && b->first < a->end; ++b)
      if (!a->tensor->isSameAs(*b->tensor) && shareAnElement(*a, *b)) {
        overlaps.emplace(*a->name, *b->name);
        overlaps.emplace(*b->name, *a->name);
      }
  return overlaps;
}

} // namespace dtc::torch
