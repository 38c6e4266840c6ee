// The geometry that slices and pads share.
#pragma once

#include "dialects/graph/factor.h"

namespace dtc::graph {

/// A tensor of shape `inner` laid over one of shape `outer`: inner[i] meets
/// outer[starts + i * steps].
struct Window {
  DimsRef outer, inner, starts, steps;

  bool fits() const;
  bool isWhole() const;
  Dims outerIndex(DimsRef innerIndex) const;
  /// For an op with one operand and one result.
  llvm::SmallVector<Factor, 4> factors() const;
};

/// Where a window starts within one rank's share of the outer tensor.
Dims localStarts(DimsRef starts, const Shard &shard);

} // namespace dtc::graph
