// Loads and stores of vectors. They need no alignment, and touch nothing outside their buffer.
#pragma once

#include "compiler/codegen/common/lanes.h"

namespace dtc::codegen::cpu {

/// How a vector's elements lie in memory.
enum class Spacing : uint8_t {
  Alike,
  Contiguous,
  /// So near each other that a load takes all the elements in between, and picks its own.
  Near,
  Apart,
};

Spacing spacingOf(graph::DimsRef offsets);

/// Lane i lies at buffer[first + offsets[i]].
struct Address {
  /// The element of each lane; a scalar if they all share it.
  Lanes positions() const;
  int64_t lanes() const { return std::ssize(offsets); }

  mlir::Value buffer;
  /// As it lies in memory.
  mlir::Type elementType;
  /// A vector gives each lane a start of its own.
  Lanes first;
  /// The first is 0.
  graph::Dims offsets;
};

/// Gives a scalar if all lanes are alike. Lanes where `mask`, which may be null, is false are zero.
Lanes load(const Address &address, Lanes mask = {});
/// `first` is a scalar. If all lanes are alike, so is the value.
void store(const Address &address, Lanes value);

} // namespace dtc::codegen::cpu
