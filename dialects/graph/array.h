// Tensors held in memory, for the reference implementations of ops.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

#include <vector>

namespace dtc::graph {

using Dims = llvm::SmallVector<int64_t>;
using DimsRef = llvm::ArrayRef<int64_t>;

/// One element. Floats of every width use `real`; integers and booleans use `integer`.
struct Number {
  double real = 0;
  int64_t integer = 0;

  static Number ofReal(double value) { return {.real = value}; }
  static Number ofInteger(int64_t value) { return {.integer = value}; }
  /// `value` as an element of `type`.
  static Number of(double value, mlir::Type type);
  bool operator==(const Number &) const = default;
};

struct Array {
  /// All zeros.
  explicit Array(mlir::RankedTensorType type) : type(type), elements(type.getNumElements()) {}
  explicit Array(mlir::DenseElementsAttr literal);

  DimsRef shape() const { return type.getShape(); }
  Number &operator[](DimsRef index);
  const Number &operator[](DimsRef index) const;
  /// Rounds the elements to the array's type.
  mlir::DenseElementsAttr toLiteral() const;

  mlir::RankedTensorType type;
  /// In row-major order.
  std::vector<Number> elements;
};

int64_t product(DimsRef sizes);
/// values[i] for each i of `indices`.
Dims pick(DimsRef values, DimsRef indices);
/// first, first + 1, ..., end - 1.
Dims range(int64_t first, int64_t end);
/// The dimensions below `rank` that are not among `dims`, ascending.
Dims otherDims(int64_t rank, DimsRef dims);
Dims join(std::initializer_list<DimsRef> parts);

/// Visits the indices of `shape` in row-major order.
void forEachIndex(DimsRef shape, llvm::function_ref<void(DimsRef)> visit);

} // namespace dtc::graph
