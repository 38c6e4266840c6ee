// Fast conversion of matrices between f32 and the 16-bit floats, with the results of convert.h.
#pragma once

#include "support/tensor_spec.h"

namespace dtc {

inline bool isHalf(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

/// Rows of contiguous elements, which need no alignment. Strides count elements.
struct Rows {
  int64_t count, length;
  int64_t sourceStride, targetStride;
};

void widenRows(DType half, const void *source, void *target, const Rows &rows);
void narrowRows(DType half, const void *source, void *target, const Rows &rows);

/// Whether those two use vector instructions on this processor.
bool convertsHalvesFast();

} // namespace dtc
