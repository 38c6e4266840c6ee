// Where each value of a fused and scheduled module lives.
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

/// The places of one program's values. Its temporaries follow the resident memory.
///
/// A region is to what it carries as a program is to state: the old and the new value have one
/// home, and the new one is computed right there if the old one is no longer needed.
class ProgramMemory {
public:
  /// For a value that could not be computed in its place.
  struct Copy {
    graph::Origin origin;
    mlir::Value value;
    int64_t source;
    int64_t target;
  };

  ProgramMemory(graph::ProgramOp program, const ResidentMemory &resident,
                mlir::SymbolTableCollection &symbols);

  int64_t offsetOf(mlir::Value value) const;
  /// Where the value is once the final copies are done, for the runtime to fetch.
  int64_t finalOffsetOf(mlir::Value value) const;
  int64_t counterOffsetOf(graph::LoopOp loop) const { return offsetOf(counters.at(loop)); }
  /// What must be copied before a region is entered.
  llvm::SmallVector<Copy> firstCopies(graph::Control op) const;
  /// What must be copied after the ops of the program or the region that is `owner`.
  llvm::SmallVector<Copy> finalCopies(mlir::Operation *owner) const;
  /// The blocks, each with the type of its first value. Their offsets count from the arena's start.
  llvm::SmallVector<std::pair<Lifetime, mlir::Type>, 0> temporaries() const;
  /// When an op begins and ends, as lifetimes count.
  int64_t firstMomentOf(mlir::Operation *op) const { return spans.at(op).first; }
  int64_t lastMomentOf(mlir::Operation *op) const { return spans.at(op).last; }
  /// These two count the resident memory too.
  int64_t arenaBytes() const { return resident.bytes() + temporaryBytes; }
  int64_t liveBytes() const { return resident.bytes() + mostLiveBytes(blocks); }

private:
  /// A state or a literal, by its key in the resident memory; or else a temporary block.
  struct Home {
    mlir::Attribute key;
    size_t block = 0;
    bool operator==(const Home &) const = default;
  };
  /// When its block ends, `value` must be in `home`.
  struct Write {
    graph::Origin origin;
    mlir::Value value;
    Home home;
  };
  struct Move {
    graph::Origin origin;
    mlir::Value value;
    Home source, target;
  };
  /// When an op runs. Only one with a region takes more than a moment.
  struct Span {
    int64_t first = 0, last = 0;
  };
  /// By home, the last moment at which a block needs what was there when it began.
  using LastReads = llvm::DenseMap<std::pair<mlir::Attribute, size_t>, int64_t>;

  int64_t offsetOf(Home home) const;
  llvm::SmallVector<Copy> copiesOf(llvm::ArrayRef<Move> moves) const;
  Home newBlock(mlir::Type type, int64_t first, int64_t last);
  void findMoments(mlir::Operation *op, int64_t &now);
  void findLastUses(mlir::Operation *owner);
  void place(mlir::Operation *owner, llvm::ArrayRef<Write> writes);
  void placeRegion(graph::Control op);
  void settle(mlir::Value value, Home home);
  bool mayOverwrite(mlir::OpResult result, Home home) const;
  bool tryToWriteInPlace(mlir::Value value, Home home, const LastReads &lastReads);
  Home homeFor(mlir::OpResult result);
  Home finalHomeOf(mlir::Value value) const;
  void planCopies(mlir::Operation *owner, llvm::ArrayRef<Write> writes);

  const ResidentMemory &resident;
  mlir::SymbolTableCollection &symbols;
  /// The program begins at moment 0, and what the runtime stores is there by then.
  llvm::DenseMap<mlir::Operation *, Span> spans;
  /// These three by root value.
  llvm::DenseMap<mlir::Value, int64_t> lastUses;
  llvm::DenseMap<mlir::Value, Home> homes;
  /// The values at home in each state or literal.
  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<mlir::Value, 2>> tenants;
  llvm::DenseMap<mlir::Value, Home> setAside;
  llvm::DenseMap<mlir::Operation *, Home> counters;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Move, 0>> firstMoves, finalMoves;
  std::vector<Lifetime> blocks;
  std::vector<mlir::Type> blockTypes;
  int64_t temporaryBytes = 0;
};

} // namespace dtc
