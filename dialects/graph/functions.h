// The table of elementwise functions: all that is known about each, short of generating its code.
#pragma once

#include "dialects/graph/tensor.h"
#include "formats/plan/philox.h"

namespace dtc::graph {

/// Which element types a function takes. The result has the operands' type unless noted.
enum class Signature : uint8_t {
  Float,
  /// Floats and integers, but not booleans.
  Numeric,
  Integer,
  /// Integers and booleans.
  Bitwise,
  I64,
  Any,
  /// Any type, to bool.
  Comparison,
  /// A bool, then two of any type.
  Select,
  /// Any type to any other.
  Cast,
};

/// In which operands a function is linear.
enum class Linearity : uint8_t { None, AllTogether, EachAlone, First };

struct FunctionInfo {
  Function function;
  unsigned arity;
  Signature signature;
  /// The meaning on floats and on integers; null where the signature rules them out.
  double (*onReals)(double, double);
  int64_t (*onIntegers)(int64_t, int64_t);
  /// The gradient of operand `i`, given the operands `x`, the result `y` and its gradient `g`; null
  /// if none flows.
  Tensor (*vjp)(unsigned i, llvm::ArrayRef<Tensor> x, Tensor y, Tensor g) = nullptr;
  Linearity linearity = Linearity::None;
};

llvm::ArrayRef<FunctionInfo> allFunctions();
const FunctionInfo &infoOf(Function function);

/// Whether operands (for `select`, the two choices) may have this element type.
bool accepts(Signature signature, mlir::Type elementType);

/// Whether the function is periodic or a staircase, so that a small relative error in a large
/// operand changes the result entirely.
bool needsExactOperands(Function function);

/// `operandType` is that of the last operand. Floats are never rounded below f64.
Number apply(Function function, llvm::ArrayRef<Number> operands, mlir::Type operandType,
             mlir::Type resultType);

/// The function with which a reduction combines two elements.
Function combinerOf(Reduction reduction);

} // namespace dtc::graph
