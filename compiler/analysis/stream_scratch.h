// Where the pieces of a transfer.stream lie in its scratch memory.
#pragma once

#include "dialects/transfer/transfer.h"

namespace dtc::offload {

struct Scratch {
  /// One piece arrives, one is worked on, and one leaves.
  static constexpr int64_t kSets = 3;

  Scratch(kernel::LoopsOp loops, llvm::ArrayRef<int64_t> places, int64_t piece) {
    const auto inputs = static_cast<unsigned>(loops.getInputs());
    for (auto [index, place] : llvm::enumerate(places)) {
      size_t first = llvm::find(places, place) - places.begin();
      if (place == transfer::StreamOp::kInArena)
        offsets.push_back(0);
      else if (first < inputs && index >= inputs && loops.mayOverwrite(index - inputs, first))
        offsets.push_back(int64_t{offsets[first]});
      else
        offsets.push_back(std::exchange(setBytes, setBytes + piece * widthOf(loops, index)));
    }
  }

  static mlir::Type elementTypeOf(kernel::LoopsOp loops, unsigned buffer) {
    return mlir::cast<mlir::MemRefType>(loops.getBody()->getArgument(buffer).getType())
        .getElementType();
  }
  static int64_t widthOf(kernel::LoopsOp loops, unsigned buffer) {
    return bytesOf(graph::dtypeOf(elementTypeOf(loops, buffer)));
  }

  /// Within a set, for each of the kernel's buffers that lies in offload memory.
  llvm::SmallVector<int64_t> offsets;
  int64_t setBytes = 0;
};

} // namespace dtc::offload
