// The local ops and collectives that take a tensor from one placement to another.
#pragma once

#include "dialects/dist/dist.h"

namespace dtc {

/// This rank's index along `axis`, as an i64 scalar.
graph::Tensor rankAlong(graph::Builder &b, dist::AxisAttr axis);

/// `local` is this rank's shard of a tensor of type `whole`.
graph::Tensor reshard(graph::Tensor local, mlir::RankedTensorType whole, dist::Placement from,
                      dist::Placement to);

} // namespace dtc
