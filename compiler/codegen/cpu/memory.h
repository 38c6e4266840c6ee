// Loads and stores of vectors. They need no alignment, and touch nothing outside their buffer.
#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen::cpu {

/// Up to this stride, a load takes all the elements in between and picks its own.
inline constexpr int64_t kWidestShuffledStride = 4;

/// Lane i lies at buffer[first + i * stride].
struct Address {
  /// The element of each lane; a scalar if they all share it.
  Lanes positions() const;

  mlir::Value buffer;
  /// As it lies in memory.
  mlir::Type elementType;
  /// A vector gives each lane a start of its own.
  Lanes first;
  int64_t stride;
  int64_t lanes;
};

/// Gives a scalar if all lanes are alike. Lanes where `mask`, which may be null, is false are zero.
Lanes load(const Address &address, Lanes mask = {});
/// `first` is a scalar. With a stride of 0, so is the value.
void store(const Address &address, Lanes value);

} // namespace dtc::codegen::cpu
