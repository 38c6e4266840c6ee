// Where the rows of the batch lie: in the inputs, and in every tensor that they reach. Sharding,
// micro-batches and the masking of evaluation's last batch all find them here.
#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The rows along dimension 0 of a program's inputs.
struct InputRows {
  /// Finds the groups among `count` rows.
  InputRows(graph::ProgramOp program, int64_t count);

  graph::DimPart groups() const { return {.size = count / groupSize, .stride = groupSize}; }
  graph::DimPart members() const { return {.size = groupSize}; }

  int64_t count;
  /// The model reshapes its rows to [count / groupSize, groupSize, ...]; 1 if it does not. Of
  /// several such sizes, this is the least common multiple.
  int64_t groupSize = 1;
};

/// For a program that `accumulate` has seen. It is 0 without inputs.
int64_t rowsPerMicroBatch(graph::ProgramOp program);

/// The parts of each tensor that run in step with one part of the inputs. A matrix that scores
/// examples against each other has two.
using PartsByTensor = llvm::DenseMap<mlir::Value, llvm::SmallVector<graph::DimPart, 1>>;

/// Follows a part of the inputs through the ops' factors and through calls. It goes forwards and
/// backwards, so that a tensor such as arange(batch) has rows once it meets one that does.
PartsByTensor followRows(graph::ProgramOp program, graph::DimPart ofInputs);

inline llvm::ArrayRef<graph::DimPart> partsOf(const PartsByTensor &parts, mlir::Value tensor) {
  auto found = parts.find(tensor);
  return found == parts.end() ? llvm::ArrayRef<graph::DimPart>() : found->second;
}

} // namespace dtc
