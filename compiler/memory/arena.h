// Where each value of a fused and scheduled module lives.
#pragma once

#include "compiler/memory/packing.h"
#include "dialects/plan/plan.h"

namespace dtc {

/// The start of the arena, which holds what outlasts a program: state and literals.
class ResidentMemory {
public:
  explicit ResidentMemory(mlir::ModuleOp module);

  /// `key` is the name of a state, or the value of a literal.
  int64_t offsetOf(mlir::Attribute key) const { return offsets.at(key); }
  int64_t bytes() const { return end; }

private:
  llvm::DenseMap<mlir::Attribute, int64_t> offsets;
  int64_t end = 0;
};

/// The places of one program's values. Its temporaries follow the resident memory.
class ProgramMemory {
public:
  /// Runs after the program's ops, for state that could not be written in place.
  struct Copy {
    mlir::Location location;
    mlir::Value value;
    int64_t source;
    int64_t target;
  };

  ProgramMemory(graph::ProgramOp program, const ResidentMemory &resident,
                mlir::SymbolTableCollection &symbols);

  int64_t offsetOf(mlir::Value value) const;
  /// Where the value is once the final copies are done, for the runtime to fetch.
  int64_t finalOffsetOf(mlir::Value value) const;
  llvm::SmallVector<Copy> finalCopies() const;
  /// Of the resident memory and the temporaries.
  int64_t arenaBytes() const { return resident.bytes() + temporaryBytes; }

private:
  /// A state or a literal, by its key in the resident memory; or else a temporary block.
  struct Home {
    mlir::Attribute key;
    size_t block = 0;
    bool operator==(const Home &) const = default;
  };
  struct Move {
    mlir::Location location;
    mlir::Value value;
    Home source, target;
  };

  int64_t offsetOf(Home home) const;
  Home newBlock(mlir::Value value, int64_t first, int64_t last);
  void findLastUses(graph::ProgramOp program);
  bool mayOverwrite(mlir::OpResult result, Home home) const;
  bool tryToWriteInPlace(graph::WriteOp write);
  Home homeFor(mlir::OpResult result);
  Home finalHomeOf(mlir::Value value) const;
  void planCopies(graph::ProgramOp program, llvm::ArrayRef<graph::WriteOp> writes);

  const ResidentMemory &resident;
  mlir::SymbolTableCollection &symbols;
  /// Ops run at the moments from 0; what the runtime stores is there from -1.
  llvm::DenseMap<mlir::Operation *, int64_t> moments;
  int64_t end = 0;
  /// These three by root value.
  llvm::DenseMap<mlir::Value, int64_t> lastUses;
  llvm::DenseMap<mlir::Value, Home> homes;
  llvm::DenseMap<mlir::Value, Home> setAside;
  /// By the name of a state, for its old value.
  llvm::DenseMap<mlir::Attribute, int64_t> lastReads;
  std::vector<Lifetime> blocks;
  llvm::SmallVector<Move> moves;
  int64_t temporaryBytes = 0;
};

} // namespace dtc
