// The steps of the offload pass, in their order.
#pragma once

#include "dialects/graph/control.h"
#include "dialects/transfer/transfer.h"

namespace dtc::offload {

/// Hands out places in offload memory.
struct Places {
  int64_t take(mlir::Type tensor);

  int64_t end = 0;
};

/// Which temporaries may wait in offload memory.
struct Spills {
  /// What the forward pass makes.
  bool activations = false;
  /// What the update makes or needs.
  bool gradients = false;
  /// What a loop carries.
  bool accumulators = false;
};

/// Moves each tensor's update to where its gradient is complete, so that gradients do not pile up
/// and the update's transfers overlap the backward pass.
void updateEarly(mlir::Block &program);

/// Lets the regions of `code` fetch and stash for themselves what lies in offload memory.
void enterRegions(mlir::Block &code, Spills spills, Places &places);
/// The same for fetches that `evict` has added.
void enterRegions(mlir::Block &code);

/// Takes values out of the arena between uses that are far apart, or where that lowers the peak.
/// Until now each fetch stands where its place first holds the value; afterwards, before a use.
void evict(mlir::Block &code, Spills spills, Places &places, int64_t pieceBytes);

/// Whether the op is an elementwise call that is large enough to be made in pieces.
bool isStreamable(mlir::Operation *op, int64_t pieceBytes, mlir::SymbolTableCollection &symbols);
/// Turns each such call, with its fetches and stashes, into a transfer.stream.
void streamLargeCalls(mlir::Block &code, int64_t pieceBytes);

//===--- What they share ---===//

/// The uses of a value under any of its aliases.
llvm::SmallVector<mlir::OpOperand *> usesOf(mlir::Value root);
/// Stashes `value` once it exists and the ops that work on `old`, which may be null, are done.
void stashOver(mlir::Value value, int64_t place, mlir::Value old, graph::Origin origin);
/// Removes fetches and aliases that nothing uses, and stashes of what their place holds already.
void removeNeedlessTransfers(mlir::Block &code);

} // namespace dtc::offload
