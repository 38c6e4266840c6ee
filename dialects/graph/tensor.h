// Builds graph ops from expressions, with NumPy's broadcasting and PyTorch's type promotion.
// Front ends, gradient rules and passes all build through it.
#pragma once

#include "dialects/graph/array.h"
#include "dialects/graph/origin.h"

#include "support/tensor_spec.h"

#include <stdexcept>

namespace dtc::graph {

/// Thrown for operands that do not fit. Front ends catch it and add the place; passes build from
/// verified IR, and never see it.
struct ShapeError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The graph has no unsigned types: U8 becomes i16, which holds all its values.
mlir::Type elementTypeOf(mlir::MLIRContext *context, DType dtype);
DType dtypeOf(mlir::Type elementType);
TensorSpec specOf(mlir::Type tensorType);
mlir::RankedTensorType tensorTypeOf(mlir::MLIRContext *context, const TensorSpec &spec);

/// A value, and the builder with which expressions over it are built.
class Tensor {
public:
  Tensor() = default;
  Tensor(Builder &builder, mlir::Value value) : b(&builder), v(value) {}

  Builder &builder() const { return *b; }
  mlir::Value value() const { return v; }
  operator mlir::Value() const { return v; }
  /// Another value, with the same builder.
  Tensor wrap(mlir::Value other) const { return {*b, other}; }

  mlir::RankedTensorType type() const { return mlir::cast<mlir::RankedTensorType>(v.getType()); }
  mlir::Type elementType() const { return type().getElementType(); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(elementType()); }
  DimsRef shape() const { return type().getShape(); }
  int64_t rank() const { return type().getRank(); }
  /// "f32[8,4]".
  std::string str() const { return specOf(type()).str(); }

private:
  Builder *b = nullptr;
  mlir::Value v;
};

// Dimensions count from 0 and are never negative. Every function checks its arguments.

//===--- Sources ---===//

Tensor constant(Builder &b, Number value, mlir::Type elementType);
Tensor constant(Builder &b, double value, mlir::Type elementType);
/// An i64 scalar.
Tensor integer(Builder &b, int64_t value);
Tensor literal(Builder &b, mlir::DenseElementsAttr values);
Tensor fullLike(Tensor like, double value);
/// Each element's row-major position, as i64.
Tensor iota(Builder &b, DimsRef shape);
/// Each element's index along `dim`, as i64.
Tensor iotaAlong(Builder &b, DimsRef shape, int64_t dim);
/// A number that the runtime supplies: f64 for a hyperparameter, otherwise i64.
Tensor runtimeScalar(Builder &b, llvm::StringRef name, mlir::Type elementType);

//===--- Elementwise ---===//

/// The type in which operands meet. The highest kind (bool, integer, float) wins, and within it the
/// widest type, scalars counting only if no larger tensor is of that kind.
mlir::Type promotedType(llvm::ArrayRef<Tensor> operands);
Dims broadcastShape(llvm::ArrayRef<Tensor> operands);

/// Promotes and broadcasts the operands. Functions of floats take integers as f32, and arithmetic
/// takes booleans as i64. For Function::Cast, see `convert`.
Tensor map(Function function, llvm::ArrayRef<Tensor> operands);
Tensor convert(Tensor x, mlir::Type elementType);
Tensor select(Tensor condition, Tensor ifTrue, Tensor ifFalse);

// A number takes the element type of the tensor that it meets.
#define DTC_TENSOR_OPERATOR(symbol, function)                                                      \
  inline Tensor operator symbol(Tensor x, Tensor y) { return map(Function::function, {x, y}); }    \
  inline Tensor operator symbol(Tensor x, double y) {                                              \
    return map(Function::function, {x, constant(x.builder(), y, x.elementType())});                \
  }                                                                                                \
  inline Tensor operator symbol(double x, Tensor y) {                                              \
    return map(Function::function, {constant(y.builder(), x, y.elementType()), y});                \
  }
DTC_TENSOR_OPERATOR(+, Add)
DTC_TENSOR_OPERATOR(-, Sub)
DTC_TENSOR_OPERATOR(*, Mul)
DTC_TENSOR_OPERATOR(/, Div)
DTC_TENSOR_OPERATOR(<, Lt)
DTC_TENSOR_OPERATOR(>, Gt)
#undef DTC_TENSOR_OPERATOR
inline Tensor operator-(Tensor x) { return map(Function::Neg, {x}); }
inline Tensor equal(Tensor x, Tensor y) { return map(Function::Eq, {x, y}); }

//===--- Shapes ---===//

/// x's dimension i becomes dimension dims[i] of `shape`.
Tensor broadcast(Tensor x, DimsRef shape, DimsRef dims);
/// By NumPy's rule.
Tensor broadcastTo(Tensor x, DimsRef shape);
Tensor reshape(Tensor x, DimsRef shape);
Tensor transpose(Tensor x, DimsRef permutation);
Tensor slice(Tensor x, DimsRef starts, DimsRef steps, DimsRef shape);
Tensor sliceAlong(Tensor x, int64_t dim, int64_t start, int64_t length, int64_t step = 1);
Tensor flip(Tensor x, int64_t dim);
/// Zeros of `shape`, with x[i] at starts + i * steps.
Tensor pad(Tensor x, DimsRef starts, DimsRef steps, DimsRef shape);
Tensor padAlong(Tensor x, int64_t dim, int64_t before, int64_t after);
Tensor concat(llvm::ArrayRef<Tensor> parts, int64_t dim);

//===--- Contractions and indexing ---===//

/// `dims` may come in any order, and may be empty. Sums and products take booleans as i64.
Tensor reduce(Reduction reduction, Tensor x, DimsRef dims);
/// The element that a reduction ignores.
Number identityOf(Reduction reduction, mlir::Type elementType);
/// The number of elements along `dims`, as a float scalar; see graph.count.
Tensor count(Tensor x, DimsRef dims);
Tensor mean(Tensor x, DimsRef dims);
Tensor dot(Tensor lhs, Tensor rhs, DimsRef lhsBatch, DimsRef rhsBatch, DimsRef lhsContracted,
           DimsRef rhsContracted);
/// By NumPy's rule.
Tensor matmul(Tensor lhs, Tensor rhs);
Tensor gather(Tensor table, Tensor indices, int64_t batchDims);
/// `length` is that of the indexed dimension of the result.
Tensor scatter(Tensor updates, Tensor indices, int64_t batchDims, int64_t length);

//===--- Convolutions and sequences ---===//

/// One entry of each list for each spatial dimension. The padding is on both sides.
struct Convolution {
  Dims strides, padding, dilations;
  int64_t groups = 1;
};

/// Shapes are as in graph.convolve.
Tensor convolve(Tensor x, Tensor weight, const Convolution &how);
/// The adjoint of `convolve` for an input with these spatial sizes.
Tensor convolveTransposed(Tensor x, Tensor weight, const Convolution &how, DimsRef sizes);
Tensor cumsum(Tensor x, int64_t dim);
Tensor argsort(Tensor x, bool descending);

} // namespace dtc::graph
