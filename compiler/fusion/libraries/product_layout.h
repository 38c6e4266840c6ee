// A product is a nest of loops, each with a stride in a, b and c. It is a matrix product if one
// loop does all the contracting and the strides suit a library; loops that are left over become
// batches.
#pragma once

#include "compiler/fusion/access.h"
#include "formats/plan/tensor_cores.h"

namespace dtc::fusion {

enum Matrix : uint8_t { kA, kB, kC };
enum Role : uint8_t { kBatch, kRows, kColumns, kContracted };

/// How a graph.dot reaches its three matrices with strides.
struct ProductLayout {
  struct Loop {
    int64_t size = 1;
    std::array<int64_t, 3> strides = {};
  };

  /// The roles of a matrix's rows and columns.
  static std::pair<Role, Role> sidesOf(Matrix matrix);
  const Loop &loopOf(Role role) const { return role == kRows ? m : role == kColumns ? n : k; }
  /// The role that is contiguous in the matrix, if its length does not suit tensor cores.
  std::optional<Role> oddSideOf(Matrix matrix) const;
  bool isAligned() const;
  /// As kernel.matmul lists it.
  Dims numbersOf(Matrix matrix) const;

  /// The tensor is null for an operand that no strides describe; see `copyOperands`.
  std::array<Access, 3> matrices;
  std::array<int64_t, 3> elementBytes = {};
  llvm::SmallVector<Loop> batch;
  Loop m, n, k;
};

/// Whether the product is one for tensor cores, which want its matrices aligned.
bool usesTensorCores(graph::DotOp dot, bool tf32);

/// The layout that copies the fewest bytes. With `prefersAligned`, that among the aligned ones, if
/// there are any. One is aligned if the sizes of all three roles are, since dense copies are.
ProductLayout findLayout(graph::DotOp dot, bool prefersAligned);

/// Gives the layout the tensors that it lacks, as views that fusion will store.
void copyOperands(graph::DotOp dot, ProductLayout &layout);

} // namespace dtc::fusion
