#include "compiler/codegen/common/lanes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::arith;

namespace dtc::codegen {
namespace {

template <typename OnFloats, typename OnIntegers>
Lanes applyEither(Lanes x, Lanes y) {
  return x.isFloat() ? x.apply<OnFloats>(y) : x.apply<OnIntegers>(y);
}

using F = CmpFPredicate;
using I = CmpIPredicate;

Lanes compare(Lanes x, Lanes y, F onFloats, I onIntegers, I onBooleans) {
  Builder &b = x.builder();
  int64_t lanes = std::max(x.count(), y.count());
  x = x.spread(lanes);
  y = y.spread(lanes);
  if (x.isFloat())
    return {b, CmpFOp::create(b, onFloats, x, y)};
  return {b, CmpIOp::create(b, x.elementType().isInteger(1) ? onBooleans : onIntegers, x, y)};
}

} // namespace

int64_t Lanes::count() const {
  return isVector() ? cast<VectorType>(v.getType()).getNumElements() : 1;
}

Type Lanes::typeWith(Type elementType) const {
  return isVector() ? VectorType::get(count(), elementType) : elementType;
}

Lanes Lanes::real(Builder &b, double value, Type type) {
  return {b, ConstantOp::create(b, b.getFloatAttr(type, value))};
}

Lanes Lanes::integer(Builder &b, int64_t value, Type type) {
  APInt bits = APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return {b, ConstantOp::create(b, b.getIntegerAttr(type, bits))};
}

Lanes Lanes::spread(int64_t lanes) const {
  if (count() == lanes)
    return *this;
  assert(!isVector() && "vectors of different lengths meet");
  return {*b, b->createOrFold<vector::BroadcastOp>(VectorType::get(lanes, elementType()), v)};
}

Lanes Lanes::lane(int64_t index) const {
  return isVector() ? Lanes(*b, vector::ExtractOp::create(*b, v, index)) : *this;
}

Lanes Lanes::shuffle(ArrayRef<int64_t> picks, Lanes other) const {
  return {*b, vector::ShuffleOp::create(*b, v, other ? other.v : v, picks)};
}

Lanes Lanes::extend(int64_t lanes, Lanes filling) const {
  if (count() == lanes)
    return *this;
  if (!isVector())
    return {*b, vector::InsertOp::create(*b, v, filling.spread(lanes), int64_t{0})};
  graph::Dims picks = graph::range(0, count());
  picks.resize(lanes, count());
  return shuffle(picks, filling.spread(count()));
}

Lanes operator+(Lanes x, Lanes y) { return applyEither<AddFOp, AddIOp>(x, y); }
Lanes operator-(Lanes x, Lanes y) { return applyEither<SubFOp, SubIOp>(x, y); }
Lanes operator*(Lanes x, Lanes y) { return applyEither<MulFOp, MulIOp>(x, y); }
Lanes operator/(Lanes x, Lanes y) { return applyEither<DivFOp, DivSIOp>(x, y); }
Lanes operator%(Lanes x, Lanes y) { return applyEither<RemFOp, RemSIOp>(x, y); }
Lanes operator&(Lanes x, Lanes y) { return x.apply<AndIOp>(y); }
Lanes operator|(Lanes x, Lanes y) { return x.apply<OrIOp>(y); }
Lanes operator^(Lanes x, Lanes y) { return x.apply<XOrIOp>(y); }
Lanes operator<<(Lanes x, Lanes y) { return x.apply<ShLIOp>(y); }
Lanes operator>>(Lanes x, Lanes y) { return x.apply<ShRSIOp>(y); }
Lanes operator==(Lanes x, Lanes y) { return compare(x, y, F::OEQ, I::eq, I::eq); }
Lanes operator!=(Lanes x, Lanes y) { return compare(x, y, F::UNE, I::ne, I::ne); }
Lanes operator<(Lanes x, Lanes y) { return compare(x, y, F::OLT, I::slt, I::ult); }
Lanes operator<=(Lanes x, Lanes y) { return compare(x, y, F::OLE, I::sle, I::ule); }
Lanes operator>(Lanes x, Lanes y) { return compare(x, y, F::OGT, I::sgt, I::ugt); }
Lanes operator>=(Lanes x, Lanes y) { return compare(x, y, F::OGE, I::sge, I::uge); }
Lanes operator-(Lanes x) { return x.isFloat() ? x.apply<NegFOp>() : 0 - x; }

Lanes select(Lanes condition, Lanes ifTrue, Lanes ifFalse) {
  return condition.apply<SelectOp>(ifTrue, ifFalse);
}

Lanes foldLanes(Lanes x, Lanes identity, function_ref<Lanes(Lanes, Lanes)> combine) {
  if (!x.isVector())
    return x;
  while (x.count() > 2) {
    auto half = static_cast<int64_t>(llvm::PowerOf2Ceil(x.count()) / 2);
    graph::Dims upper = graph::range(half, x.count());
    upper.resize(half, x.count());
    x = combine(x.shuffle(graph::range(0, half)), x.shuffle(upper, identity.spread(x.count())));
  }
  return combine(x.lane(0), x.lane(1));
}

Lanes computeIf(Lanes condition, function_ref<Lanes()> compute, Lanes otherwise) {
  Builder &b = condition.builder();
  auto branch =
      scf::IfOp::create(b, otherwise.value().getType(), condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, compute().value());
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, otherwise.value());
  return {b, branch.getResult(0)};
}

Carried repeat(Lanes begin, Lanes end, int64_t step, const Carried &initial,
               function_ref<Carried(Lanes, Carried)> body) {
  Builder &b = begin.builder();
  auto loop = scf::ForOp::create(b, begin, end, begin.number(step), initial,
                                 [](OpBuilder &, Location, Value, ValueRange) {});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  scf::YieldOp::create(b, body({b, loop.getInductionVar()}, Carried(loop.getRegionIterArgs())));
  return loop.getResults();
}

void runIf(Lanes condition, function_ref<void()> body) {
  Builder &b = condition.builder();
  auto branch = scf::IfOp::create(b, condition, /*withElseRegion=*/false);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  body();
}

} // namespace dtc::codegen
