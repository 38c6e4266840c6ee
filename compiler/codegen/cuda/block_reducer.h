// Combines values that several threads of a block hold.
#pragma once

#include "compiler/codegen/cuda/points.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace dtc::codegen::cuda {

/// Combines the terms in a balanced tree.
Lanes combineAll(graph::Reduction reduction, llvm::ArrayRef<Lanes> terms);

/// A block falls into sets of `count` threads that are `spacing` apart. Both are powers of two.
struct Peers {
  /// The thread's number within its set.
  Lanes rankOf(Lanes thread) const { return (thread >> llvm::Log2_64(spacing)) & (count - 1); }

  int64_t spacing, count;
};

/// A reduction goes from a thread's registers through shuffles to shared memory, always in one
/// order, and leaves the total with the peers. The whole block must take part.
class BlockReducer {
public:
  /// One thread's share of a reduction, which is replaced by the total.
  struct Part {
    graph::Reduction reduction;
    Lanes value;
  };

  BlockReducer(Points &points, Lanes thread, int64_t threads)
      : points(points), b(thread.builder()), thread(thread), threads(threads) {}

  /// Unless it `isForAll`, only the first of the peers gets the totals.
  void reduce(llvm::MutableArrayRef<Part> parts, Peers peers, bool isForAll);
  /// Makes the shared memory free again, as the body of a loop must before it ends.
  void release();

private:
  mlir::Value takeSharedMemory(int64_t bytes);
  void reduceOverWarps(llvm::MutableArrayRef<Part> parts, Peers peers, bool isForAll);

  Points &points;
  Builder &b;
  Lanes thread;
  int64_t threads;
  /// Shared memory is handed out in order, and again from its start when it runs out.
  mlir::LLVM::GlobalOp memory;
  int64_t used = 0, size = 0;
};

} // namespace dtc::codegen::cuda
