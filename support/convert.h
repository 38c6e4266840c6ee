// Conversion of elements in host memory.
#pragma once

#include "support/tensor_spec.h"

namespace dtc {

/// Whether `to` holds every value of `from` exactly.
bool isLossless(DType from, DType to);

/// Converts `count` elements, which need no alignment. Floats round to the nearest, ties to even.
/// A float becomes an integer by truncation, saturating, with NaN as 0; integers wrap around.
/// Strides count elements.
void convertElements(DType from, const void *source, DType to, void *target, int64_t count,
                     int64_t sourceStride = 1, int64_t targetStride = 1);

} // namespace dtc
