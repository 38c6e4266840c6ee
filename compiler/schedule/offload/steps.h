// The steps of the offload pass, in their order.
#pragma once

#include "compiler/schedule/offload/transfers.h"
#include "dialects/graph/control.h"
#include "dialects/transfer/transfer.h"

namespace dtc::offload {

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

/// Lets the regions of `code` swap in and out for themselves what lies in offload memory.
void enterRegions(mlir::Block &code, Spills spills, Places &places);
/// The same for swap-ins that `evict` has added.
void enterRegions(mlir::Block &code);

/// Takes values out of the arena between uses that are far apart, or where that lowers the peak.
/// Until now each swap-in stands where its place first holds the value; afterwards, before a use.
void evict(mlir::Block &code, Spills spills, Places &places, int64_t pieceBytes);

/// Whether the op is an elementwise call that is large enough to be made in pieces.
bool isStreamable(mlir::Operation *op, int64_t pieceBytes, mlir::SymbolTableCollection &symbols);
/// Turns each such call, with its swap-ins and swap-outs, into a transfer.stream.
void streamLargeCalls(mlir::Block &code, int64_t pieceBytes);

} // namespace dtc::offload
