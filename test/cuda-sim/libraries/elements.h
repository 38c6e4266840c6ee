// What cuBLASLt and cuDNN have in common: strided tensors on the device, and workspaces.
#pragma once

#include "test/cuda-sim/device/gpu.h"
#include "test/cuda-sim/ptx/small_floats.h"

#include <cstring>

namespace cudasim {

enum class Element { F16, BF16, F32, F64 };

inline int bytesOf(Element element) {
  return element == Element::F64 ? 8 : element == Element::F32 ? 4 : 2;
}

/// A scaling factor on the host.
inline double readScale(const void *pointer, bool isDouble) {
  return isDouble ? *static_cast<const double *>(pointer) : *static_cast<const float *>(pointer);
}

/// Sizes and strides count elements. The last dimension varies fastest in a dense copy.
struct StridedTensor {
  int64_t count() const;
  Range range() const;
  std::vector<double> read(bool roundToTf32 = false) const;
  void write(const std::vector<double> &values) const;
  /// Sets `values` to alpha * values + beta * this tensor, which is not read if beta is 0.
  void blendInto(std::vector<double> &values, double alpha, double beta) const;

  const char *name = "";
  Element element = Element::F32;
  std::vector<int64_t> sizes, strides;
  uint64_t address = 0;
};

/// Spoils both ends, as the real libraries would the whole.
void useWorkspace(Range workspace);

} // namespace cudasim
