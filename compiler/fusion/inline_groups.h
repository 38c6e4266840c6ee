#pragma once

#include "compiler/fusion/grouping.h"

namespace dtc::fusion {

/// Inlines each elementwise group whose results only one other group reads, in another order. The
/// groups must be in the order of their places, and `stored` are the values that must be in memory.
/// A group that is inlined is left without members.
void inlineGroups(Grouping &grouping, const llvm::DenseSet<mlir::Value> &stored);

} // namespace dtc::fusion
