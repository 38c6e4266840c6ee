// Which modules of a model are its *blocks*: the units that repeat, such as a transformer's layers.
// Outlining, recomputation and the buckets of collectives all work block by block.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// Decides from the tree of module calls, and never from how a name is spelt. A block has other
/// modules inside it, and is either an element of a list or one of several siblings of its class.
/// Such siblings are no blocks if they mainly group a list of blocks:
///
///     encoder, decoder      two siblings, each with twelve blocks inside     not blocks
///     encoder.layers.3      an element of a list                             a block
///     encoder.layers.3.mlp  the only one of its class there                  not a block
///     down, middle, up      three siblings of one class                      blocks
class Blocks {
public:
  /// Looks at all the ops in `root`.
  explicit Blocks(mlir::Operation *root);

  bool contains(graph::ScopeAttr scope) const { return blocks.contains(scope); }
  /// The outermost block that is or holds `scope`; null if there is none.
  graph::ScopeAttr outermostAround(graph::ScopeAttr scope) const;
  /// The same, among the blocks whose class has at least `count` of them.
  graph::ScopeAttr outermostAround(graph::ScopeAttr scope, int64_t count) const;

private:
  llvm::DenseSet<graph::ScopeAttr> blocks;
  llvm::DenseMap<llvm::StringRef, int64_t> countsOfClasses;
};

} // namespace dtc
