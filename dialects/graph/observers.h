// An *observer* computes statistics of a layer within the backward pass. Its ops have that phase,
// and a mark in their location that tells them from those that compute gradients.
#pragma once

#include "dialects/graph/origin.h"

namespace dtc::graph {

inline constexpr llvm::StringLiteral kObserverMark = "observer";

/// The location of the ops that observe the layer at `layer`.
inline mlir::Location observerOf(mlir::Location layer) {
  auto mark = mlir::NameLoc::get(mlir::StringAttr::get(layer.getContext(), kObserverMark), layer);
  return makeOrigin(mark, Phase::Backward, scopeOf(layer));
}

inline bool isObserver(mlir::Location location) {
  auto mark = location->findInstanceOf<mlir::NameLoc>();
  return mark && mark.getName() == kObserverMark;
}

} // namespace dtc::graph
