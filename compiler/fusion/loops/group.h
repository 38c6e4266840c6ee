// A fusion group is a set of ops that one generated kernel computes.
//
// An op is either a *member* of one group, or it is *inlined*, which means that every kernel that
// needs it computes it again. A group's kernel visits `elements` points. If it reduces, its pattern
// divides the points into rows, and each member has a value either for each point or for each row.
#pragma once

#include "compiler/fusion/fusible.h"
#include "compiler/fusion/loops/pattern.h"

namespace dtc::fusion {

/// A value that is not inlined, as seen from a reader through the inlined ops between them.
struct Read {
  mlir::Value value;
  /// How its elements repeat over the reader's; nothing if they are rearranged.
  std::optional<Pattern> pattern;
  bool operator==(const Read &) const = default;
};

struct Group {
  struct Edge : Read {
    /// How many values the reader takes: one for each point, or one for each row.
    int64_t elements;
  };

  /// Whether its loops run over something other than the elements of its result.
  bool standsAlone() const;
  bool computes(mlir::Value value) const;
  /// Whether the member is one of those that `columns` describes.
  bool isColumnSum(mlir::Operation *member) const;
  /// Whether one nest of loops can compute this group and a later one, which may read it.
  bool sharesLoopsWith(const Group &later) const;
  /// Moves the members of another group here, in front of these if it `isEarlier`.
  void absorb(Group &other, bool isEarlier);

  /// Each after the members that it reads.
  llvm::SmallVector<mlir::Operation *> members;
  /// What they read from outside the group.
  llvm::SmallVector<Edge> edges;
  /// The members' results that are read from memory later.
  llvm::SmallVector<mlir::Value> outputs;
  int64_t elements;
  Pattern pattern;
  /// A group that reduces along rows may also sum the columns of each few rows, with this pattern.
  /// No member reads those sums.
  Pattern columns;
  /// The member in whose place the kernel runs.
  mlir::Operation *place;
};

struct Grouping {
  std::vector<Group> groups;
  llvm::DenseSet<mlir::Value> inlined;
};

} // namespace dtc::fusion
