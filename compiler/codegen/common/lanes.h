// Arithmetic on values that are scalars or vectors, written as expressions. A scalar stands for a
// vector whose lanes are all alike, and is broadcast where it meets one.
#pragma once

#include "dialects/graph/tensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

namespace dtc::codegen {

using Builder = mlir::ImplicitLocOpBuilder;

class Lanes {
public:
  Lanes() : b(nullptr) {}
  Lanes(Builder &builder, mlir::Value value) : b(&builder), v(value) {}

  Builder &builder() const { return *b; }
  mlir::Value value() const { return v; }
  operator mlir::Value() const { return v; }
  explicit operator bool() const { return static_cast<bool>(v); }

  mlir::Type elementType() const { return mlir::getElementTypeOrSelf(v); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(elementType()); }
  bool isVector() const { return mlir::isa<mlir::VectorType>(v.getType()); }
  /// 1 for a scalar.
  int64_t count() const;
  /// A type with as many lanes.
  mlir::Type typeWith(mlir::Type elementType) const;

  /// Scalar constants of the same element type.
  Lanes number(std::floating_point auto value) const { return real(*b, value, elementType()); }
  Lanes number(std::integral auto value) const {
    return isFloat() ? real(*b, value, elementType()) : integer(*b, value, elementType());
  }
  static Lanes real(Builder &b, double value, mlir::Type type);
  static Lanes integer(Builder &b, int64_t value, mlir::Type type);

  /// A scalar is broadcast; a vector must have that many lanes already.
  Lanes spread(int64_t lanes) const;
  Lanes lane(int64_t index) const;
  /// Picks lanes of this vector and, counting on, of another of its size.
  Lanes shuffle(llvm::ArrayRef<int64_t> picks, Lanes other = {}) const;
  /// Fills a vector up to `lanes` with a scalar.
  Lanes extend(int64_t lanes, Lanes filling) const;

  /// Applies an op whose result has the type of its operands.
  template <typename Op, typename... Others>
  Lanes apply(Others... others) const {
    int64_t lanes = std::max({count(), others.count()...});
    return {*b, Op::create(*b, spread(lanes).value(), others.spread(lanes).value()...)};
  }
  /// Applies a conversion op.
  template <typename Op>
  Lanes to(mlir::Type elementType) const {
    return {*b, Op::create(*b, typeWith(elementType), v)};
  }

private:
  Builder *b;
  mlir::Value v;
};

template <typename T>
concept Number = std::integral<T> || std::floating_point<T>;

// Integers are signed, except that true is above false. Comparisons with NaN are false, but for !=.
#define DTC_LANES_OPERATOR(symbol)                                                                 \
  Lanes operator symbol(Lanes x, Lanes y);                                                         \
  Lanes operator symbol(Lanes x, Number auto y) { return x symbol x.number(y); }                   \
  Lanes operator symbol(Number auto x, Lanes y) { return y.number(x) symbol y; }
DTC_LANES_OPERATOR(+)
DTC_LANES_OPERATOR(-)
DTC_LANES_OPERATOR(*)
DTC_LANES_OPERATOR(/)
DTC_LANES_OPERATOR(%)
DTC_LANES_OPERATOR(&)
DTC_LANES_OPERATOR(|)
DTC_LANES_OPERATOR(^)
DTC_LANES_OPERATOR(<<)
DTC_LANES_OPERATOR(>>)
DTC_LANES_OPERATOR(==)
DTC_LANES_OPERATOR(!=)
DTC_LANES_OPERATOR(<)
DTC_LANES_OPERATOR(<=)
DTC_LANES_OPERATOR(>)
DTC_LANES_OPERATOR(>=)
#undef DTC_LANES_OPERATOR
Lanes operator-(Lanes x);
Lanes select(Lanes condition, Lanes ifTrue, Lanes ifFalse);

/// Combines a vector's lanes in a balanced tree.
Lanes foldLanes(Lanes x, Lanes identity, llvm::function_ref<Lanes(Lanes, Lanes)> combine);
/// Runs `compute` only if the scalar `condition` holds.
Lanes computeIf(Lanes condition, llvm::function_ref<Lanes()> compute, Lanes otherwise);

/// Values that a loop carries from one step to the next.
using Carried = llvm::SmallVector<mlir::Value>;
Carried repeat(Lanes begin, Lanes end, int64_t step, const Carried &initial,
               llvm::function_ref<Carried(Lanes, Carried)> body);
void runIf(Lanes condition, llvm::function_ref<void()> body);

} // namespace dtc::codegen
