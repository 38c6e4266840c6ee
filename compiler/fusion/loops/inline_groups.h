// Once all groups are known, some of their results turn out to need no memory.
#pragma once

#include "compiler/fusion/loops/group.h"

namespace dtc::fusion {

/// What computing each of some members reads, in the order of the program.
using MemberReads = llvm::MapVector<mlir::Value, llvm::SmallVector<Read, 2>>;

/// Inlines those of the `cheap` members whose readers all load their large inputs anyway. So the
/// gradient of a batch norm finds the mask of the ReLU behind it from the norm's input.
void inlineMembers(Grouping &grouping, const MemberReads &cheap);

/// Inlines each elementwise group whose results only one other group reads, in another order. The
/// groups must be in the order of their places, and `stored` are the values that must be in memory.
/// A group that is inlined is left without members.
void inlineGroups(Grouping &grouping, const llvm::DenseSet<mlir::Value> &stored);

} // namespace dtc::fusion
