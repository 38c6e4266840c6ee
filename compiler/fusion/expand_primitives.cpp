#include "compiler/fusion/expansions.h"
#include "compiler/fusion/libraries/products.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_EXPANDPRIMITIVES
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Sums of 16-bit floats are taken in f32, and rounded once.
Tensor widen(Operation *op, Builder &b) {
  IRMapping wide;
  for (Value operand : op->getOperands())
    if (isHalf(operand))
      wide.map(operand, convert({b, operand}, b.getF32Type()).value());
  Value result = b.clone(*op, wide)->getResult(0);
  RankedTensorType type = typeOf(result);
  result.setType(type.clone(b.getF32Type()));
  return convert({b, result}, type.getElementType());
}

/// dot(x, y) => sum(x * y), over [batch, rows, contracted, columns].
Tensor multiplyAndSum(DotOp op, Builder &b) {
  Dims rows = op.getFreeDims(0), columns = op.getFreeDims(1);
  Tensor lhs = transpose({b, op.getLhs()}, join({op.getLhsBatch(), rows, op.getLhsContracted()}));
  Tensor rhs =
      transpose({b, op.getRhs()}, join({op.getRhsBatch(), op.getRhsContracted(), columns}));
  Dims shape = join({lhs.shape(), rhs.shape().take_back(columns.size())});
  int64_t batchEnd = std::ssize(op.getLhsBatch()), rowsEnd = batchEnd + std::ssize(rows);
  Tensor products =
      broadcast(lhs, shape, range(0, lhs.rank())) *
      broadcast(rhs, shape, join({range(0, batchEnd), range(rowsEnd, std::ssize(shape))}));
  return reduce(Reduction::Sum, products, range(rowsEnd, lhs.rank()));
}

/// A kernel takes each part as a buffer, and a GPU limits their number.
constexpr size_t kMostParts = 128;

Tensor concatInStages(ConcatOp op, Builder &b) {
  auto parts = llvm::map_to_vector(op.getInputs(), [&](Value part) { return Tensor(b, part); });
  SmallVector<Tensor> groups;
  for (size_t first = 0; first < parts.size(); first += kMostParts)
    groups.push_back(concat(ArrayRef(parts).drop_front(first).take_front(kMostParts), op.getDim()));
  return concat(groups, op.getDim());
}

bool addsScalarsOfUpdate(Operation *op) {
  auto add = dyn_cast<MapOp>(op);
  return add && add.getFunction() == Function::Add && add.getType().getRank() == 0 &&
         isa<FloatType>(add.getType().getElementType()) && phaseOf(op) == Phase::Update;
}

bool continuesSum(Operation *op) {
  return addsScalarsOfUpdate(op) && op->hasOneUse() && addsScalarsOfUpdate(*op->user_begin());
}

/// a + b + c + ... => sum(concat(a, b, c, ...)). A sum over all parameters then takes two kernels,
/// where its additions would fill one after another. Null unless `op` ends a long sum.
Tensor sumAtOnce(MapOp op, Builder &b) {
  constexpr size_t kFewestTerms = 5;
  if (!addsScalarsOfUpdate(op) || continuesSum(op))
    return {};
  SmallVector<Value> terms, pending = op.getInputs();
  while (!pending.empty()) {
    Value next = pending.pop_back_val();
    if (continuesSum(next.getDefiningOp()))
      llvm::append_range(pending, next.getDefiningOp()->getOperands());
    else
      terms.push_back(next);
  }
  if (terms.size() < kFewestTerms)
    return {};
  auto parts = llvm::map_to_vector(llvm::reverse(terms),
                                   [&](Value term) { return graph::reshape({b, term}, {1}); });
  return reduce(Reduction::Sum, concat(parts, 0), {0});
}

/// Null if the op stays.
Value expansionOf(Operation *op, Builder &b, int64_t tinyFlops) {
  if (auto dot = dyn_cast<DotOp>(op);
      dot && isMatrixProduct(dot) && (isHalf(dot.getLhs()) || dot.getFlops() > tinyFlops))
    return {};
  if (isa<DotOp, ReduceOp, ScatterOp, CumsumOp>(op) && isHalf(op->getOperand(0)))
    return widen(op, b);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](DotOp dot) { return multiplyAndSum(dot, b); })
      .Case([&](MapOp map) { return sumAtOnce(map, b); })
      .Case<ConvolveOp, CumsumOp, ArgsortOp>([&](auto whole) { return expand(whole, b); })
      .Case([&](KeyOp key) {
        return ConstantOp::create(b, key.getType(), key.evaluate({}).front().toLiteral(),
                                  /*loaded=*/true);
      })
      .Case([&](ConcatOp all) {
        return all.getNumOperands() > kMostParts ? concatInStages(all, b) : Tensor();
      })
      .Case<LayerOp, DistributeOp>([&](auto mark) { return mark.getInput(); })
      .Default(Value());
}

struct ExpandPrimitives : impl::ExpandPrimitivesBase<ExpandPrimitives> {
  using Base::Base;

  void runOnOperation() override {
    // Under mixed precision, what is left in f32 cannot use tensor cores.
    const int64_t tinyFlops = mixedPrecision ? Target::of(getOperation()).products.tinyFlops : 0;
    for (Block *code : blocksOf(getOperation())) {
      Block &body = *code;
      // What an op expands to comes after it, and is visited next.
      for (auto op = body.begin(); op != body.end();) {
        if (auto product = dyn_cast<Product>(*op))
          absorbNarrowing(product);
        Builder b(originOf(&*op), &body, std::next(op));
        Value simpler = expansionOf(&*op, b, tinyFlops);
        Operation &visited = *op++;
        if (simpler) {
          visited.getResult(0).replaceAllUsesWith(simpler);
          visited.erase();
        }
      }
    }
  }
};

} // namespace

} // namespace fusion
} // namespace dtc
