#pragma once

#include "dialects/graph/graph.h"

namespace dtc::fusion {

/// Which elements of a tensor a reduction combines, or a broadcast repeats, whatever the tensor's
/// shape: adjacent dimensions that are treated alike make one run.
struct Pattern {
  struct Run {
    int64_t size;
    bool isFolded;
    bool operator==(const Run &) const = default;
  };

  Pattern() = default;
  Pattern(graph::DimsRef shape, graph::DimsRef foldedDims) {
    for (auto [dim, size] : llvm::enumerate(shape)) {
      bool isFolded = llvm::is_contained(foldedDims, static_cast<int64_t>(dim));
      if (size > 1 && (runs.empty() || runs.back().isFolded != isFolded))
        runs.push_back({size, isFolded});
      else if (size > 1)
        runs.back().size *= size;
    }
    if (foldedSize() == 1)
      runs.clear();
  }
  explicit Pattern(graph::ReduceOp op) : Pattern(graph::shapeOf(op.getInput()), op.getDims()) {}

  /// How many elements fold into one.
  int64_t foldedSize() const {
    int64_t size = 1;
    for (Run run : runs)
      size *= run.isFolded ? run.size : 1;
    return size;
  }
  bool isIdentity() const { return runs.empty(); }
  bool operator==(const Pattern &) const = default;

  llvm::SmallVector<Run, 3> runs;
};

} // namespace dtc::fusion
