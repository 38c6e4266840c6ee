// Whether a matrix product of a CUDA plan gets cuBLASLt's fast kernels.
#pragma once

#include "formats/plan/plan_generated.h"

#include <optional>
#include <string>

namespace dtc {

struct SlowProduct {
  enum class Cause {
    /// Its operands are f32 and may not be rounded to TF32, so tensor cores cannot take them. That
    /// is as asked for in a plan in f32, and for an optimizer's or a `train.keep_f32` product.
    FullPrecision,
    /// A matrix's rows do not start and end at multiples of 16 bytes.
    Misaligned,
  };

  Cause cause;
  /// For people, such as "its result has rows of 50257 elements that are not aligned to 16 bytes".
  std::string reason;
};

/// Nothing if the product runs on tensor cores, and all its matrices are aligned for them.
std::optional<SlowProduct> whyProductIsSlow(const fb::MatmulT &matmul);

} // namespace dtc
