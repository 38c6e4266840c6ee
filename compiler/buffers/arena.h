// Buffer assignment: the allocation and the live range of each value of a scheduled module.
#pragma once

#include "compiler/buffers/packing.h"
#include "compiler/target/target.h"
#include "dialects/graph/control.h"
#include "dialects/plan/plan.h"

namespace dtc {

/// The start of the arena, which holds what outlasts a program: state and literals.
class ResidentMemory {
public:
  ResidentMemory(mlir::ModuleOp module, const Target::Memory &target);

  /// `key` is the name of a state, or the value of a literal.
  int64_t offsetOf(mlir::Attribute key) const { return offsets.at(key); }
  int64_t bytes() const { return end; }
  int64_t bytesFor(mlir::Type type) const { return target.bytesFor(type); }

private:
  Target::Memory target;
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  int64_t end = 0;
};

/// The allocations of one program's values. Its temporaries follow the resident memory.
///
/// The old and the new value of a state share one allocation. The new one is computed in place if
/// the old one is no longer needed by then, and is otherwise copied there at the program's end. The
/// values that a region carries are treated in the same way.
/// The body of a scan reads and writes each step's slices where they lie in the whole tensors.
class ProgramMemory {
public:
  /// An offset in the arena, or else the start of the slice with this key.
  struct Address {
    int64_t offset = 0;
    mlir::Attribute slice;
  };
  /// The current step's entry of a sliced input or a stacked result.
  struct Slice {
    graph::ScanOp scan;
    mlir::Value whole;
  };
  /// For a value that could not be computed in its place.
  struct Copy {
    graph::Origin origin;
    mlir::Value value;
    Address source;
    Address target;
  };

  ProgramMemory(graph::ProgramOp program, const ResidentMemory &resident,
                mlir::SymbolTableCollection &symbols);

  Address addressOf(mlir::Value value) const;
  /// Where the value is once the final copies are done, for the runtime to read.
  Address finalAddressOf(mlir::Value value) const;
  Address counterAddressOf(graph::LoopOp loop) const { return addressOf(counters.at(loop)); }
  Slice sliceOf(mlir::Attribute key) const { return slices.at(key); }
  /// What must be copied before a region is entered.
  llvm::SmallVector<Copy> firstCopies(graph::Control op) const;
  /// What must be copied after the ops of the program or the region that is `owner`.
  llvm::SmallVector<Copy> finalCopies(mlir::Operation *owner) const;
  /// The temporaries, each with the type of its first value. Their offsets count from the arena's
  /// start.
  llvm::SmallVector<std::pair<LiveRange, mlir::Type>, 0> temporaries() const;
  /// Which of those holds a root value, if any does.
  std::optional<size_t> temporaryOf(mlir::Value root) const {
    const Allocation allocation = allocations.at(root);
    return allocation.key ? std::nullopt : std::optional(allocation.temporary);
  }
  /// When an op begins and ends, as live ranges count.
  int64_t startTimeOf(mlir::Operation *op) const { return intervals.at(op).first; }
  int64_t endTimeOf(mlir::Operation *op) const { return intervals.at(op).last; }
  /// These two count the resident memory too.
  int64_t arenaBytes() const { return resident.bytes() + temporaryBytes; }
  int64_t liveBytes() const { return resident.bytes() + mostLiveBytes(liveRanges); }

private:
  /// A state or a literal, by its key in the resident memory; a slice, by its key; or else a
  /// temporary, by its index.
  struct Allocation {
    mlir::Attribute key;
    size_t temporary = 0;
    bool operator==(const Allocation &) const = default;
  };
  /// When its block ends, `value` must be in `allocation`.
  struct Write {
    graph::Origin origin;
    mlir::Value value;
    Allocation allocation;
  };
  struct Move {
    graph::Origin origin;
    mlir::Value value;
    Allocation source, target;
  };
  /// When an op runs. Only one with a region takes more than one unit of time.
  struct Interval {
    int64_t first = 0, last = 0;
  };
  /// For each allocation, the last time at which a block needs the value that it held on entry.
  using LastReads = llvm::DenseMap<std::pair<mlir::Attribute, size_t>, int64_t>;

  Address addressOf(Allocation allocation) const;
  llvm::SmallVector<Copy> copiesOf(llvm::ArrayRef<Move> moves) const;
  Allocation newTemporary(mlir::Type type, int64_t first, int64_t last);
  Allocation sliceFor(graph::ScanOp scan, mlir::Value whole);
  void numberOps(mlir::Operation *op, int64_t &now);
  void findLastUses(mlir::Operation *owner);
  void place(mlir::Operation *owner, llvm::ArrayRef<Write> writes);
  void placeRegion(graph::Control op);
  void assign(mlir::Value value, Allocation allocation);
  bool mayOverwrite(mlir::OpResult result, Allocation allocation) const;
  bool tryToWriteInPlace(mlir::Value value, Allocation allocation, const LastReads &lastReads);
  Allocation allocate(mlir::OpResult result);
  Allocation finalAllocationOf(mlir::Value value) const;
  void planCopies(mlir::Operation *owner, llvm::ArrayRef<Write> writes);

  const ResidentMemory &resident;
  mlir::SymbolTableCollection &symbols;
  /// The program begins at time 0. The inputs that the runtime stores are live from then on.
  llvm::DenseMap<mlir::Operation *, Interval> intervals;
  /// The keys of `lastUses`, `allocations` and `setAside` are root values.
  llvm::DenseMap<mlir::Value, int64_t> lastUses;
  llvm::DenseMap<mlir::Value, Allocation> allocations;
  /// The values that share the memory of each state or literal.
  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::Value, 2>> assignedValues;
  llvm::DenseMap<mlir::Value, Allocation> setAside;
  llvm::DenseMap<mlir::Operation *, Allocation> counters;
  llvm::DenseMap<mlir::Attribute, Slice> slices;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Move, 0>> firstMoves, finalMoves;
  std::vector<LiveRange> liveRanges;
  std::vector<mlir::Type> temporaryTypes;
  int64_t temporaryBytes = 0;
};

} // namespace dtc
