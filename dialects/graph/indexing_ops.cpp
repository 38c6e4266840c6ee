// Ops whose positions come from a tensor of indices.
#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// The geometry that a gather and its scatter share. The table is [batch..., length, rest...], the
/// indices are [batch..., own...], and the entries are [batch..., own..., rest...].
struct Lookup {
  DimsRef table, indices, entries;
  int64_t batchDims;

  LogicalResult verify(Operation *op) const {
    if (batchDims < 0 || batchDims >= std::ssize(table) || batchDims > std::ssize(indices))
      return op->emitOpError("has too many batch dimensions");
    if (table.take_front(batchDims) != indices.take_front(batchDims))
      return op->emitOpError("needs equal batch dimensions in the table and the indices");
    if (DimsRef(join({indices, table.drop_front(batchDims + 1)})) != entries)
      return op->emitOpError("needs one entry of the table for each index");
    return success();
  }

  Dims tableIndex(DimsRef entry, const Array &indexArray) const {
    int64_t row = indexArray[entry.take_front(indices.size())].integer;
    return join({entry.take_front(batchDims),
                 {std::clamp<int64_t>(row, 0, table[batchDims] - 1)},
                 entry.drop_front(indices.size())});
  }

  /// The indices are tensor 1. The table's indexed dimension is not among these.
  SmallVector<Factor, 4> factors(unsigned tableTensor, unsigned entriesTensor) const {
    SmallVector<Factor, 4> factors;
    for (int64_t dim : range(0, std::ssize(entries))) {
      Factor &factor = factors.emplace_back(Factor{{{entriesTensor, dim}}, entries[dim]});
      if (dim < std::ssize(indices))
        factor.uses.push_back({1, dim});
      else
        factor.uses.push_back({tableTensor, dim - std::ssize(indices) + batchDims + 1});
      if (dim < batchDims)
        factor.uses.push_back({tableTensor, dim});
    }
    return factors;
  }

  Factor indexedFactor(unsigned tableTensor, std::optional<Reduction> reduction) const {
    return {{{tableTensor, batchDims}}, table[batchDims], reduction, /*isLookedUp=*/true};
  }
};

/// Indices into a whole table, as a rank that holds a part of it sees them.
struct LocalIndices {
  /// `lookup` has the local shapes. The new ops go before `op`, whose indices they replace.
  LocalIndices(Operation *op, const Lookup &lookup, const Shard &shard) : b(originOf(op), op) {
    auto number = [&](int64_t value) { return integer(b, value); };
    auto quotient = [&](Tensor x, int64_t y) { return map(Function::Quot, {x, number(y)}); };
    int64_t run = shard.localSize * shard.part->stride, period = shard.part->period();
    int64_t last = lookup.table[lookup.batchDims] / run * period - 1;
    Tensor whole(b, op->getOperand(1));
    whole = map(Function::Min, {map(Function::Max, {whole, number(0)}), number(last)});
    Tensor periods = quotient(whole, period);
    Tensor within = whole - periods * number(period) - whole.wrap(shard.rank) * number(run);
    op->setOperand(1, periods * number(run) + within);
    isHeld = broadcast(map(Function::And, {within > number(-1), within < number(run)}),
                       lookup.entries, range(0, whole.rank()));
  }

  /// Zero for the entries that other ranks hold.
  Tensor mask(Value entries) { return select(isHeld, {b, entries}, fullLike({b, entries}, 0)); }

  Builder b;
  Tensor isHeld;
};

Lookup lookupOf(GatherOp op) {
  return {shapeOf(op.getTable()), shapeOf(op.getIndices()), shapeOf(op), op.getBatchDims()};
}

Lookup lookupOf(ScatterOp op) {
  return {shapeOf(op), shapeOf(op.getIndices()), shapeOf(op.getUpdates()), op.getBatchDims()};
}

} // namespace

//===--- graph.gather ---===//

LogicalResult GatherOp::verify() { return lookupOf(*this).verify(*this); }

std::vector<Array> GatherOp::evaluate(ArrayRef<Array> arrays) {
  Lookup lookup = lookupOf(*this);
  Array result(getType());
  forEachIndex(lookup.entries, [&](DimsRef entry) {
    result[entry] = arrays[0][lookup.tableIndex(entry, arrays[1])];
  });
  return {result};
}

SmallVector<Value> GatherOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {scatter(gradient, gradient.wrap(getIndices()), getBatchDims(),
                  shapeOf(getTable())[getBatchDims()])};
}

SmallVector<Factor, 4> GatherOp::getFactors() {
  SmallVector<Factor, 4> factors = lookupOf(*this).factors(0, 2);
  if (isa<FloatType>(getType().getElementType()))
    factors.push_back(lookupOf(*this).indexedFactor(0, Reduction::Sum));
  return factors;
}

Operation *GatherOp::localize(const Shard &shard) {
  if (!shard.isTerm)
    return *this;
  LocalIndices indices(*this, lookupOf(*this), shard);
  indices.b.setInsertionPointAfter(*this);
  return indices.mask(getResult()).value().getDefiningOp();
}

//===--- graph.scatter ---===//

LogicalResult ScatterOp::verify() {
  if (getType().getElementType().isInteger(1))
    return emitOpError("does no arithmetic on booleans");
  return lookupOf(*this).verify(*this);
}

std::vector<Array> ScatterOp::evaluate(ArrayRef<Array> arrays) {
  Lookup lookup = lookupOf(*this);
  Type type = getType().getElementType();
  Array result(getType());
  forEachIndex(lookup.entries, [&](DimsRef entry) {
    Number &sum = result[lookup.tableIndex(entry, arrays[1])];
    sum = apply(Function::Add, {sum, arrays[0][entry]}, type, type);
  });
  return {result};
}

SmallVector<Value> ScatterOp::vjp(Builder &b, ArrayRef<Value> cotangents, ArrayRef<bool>) {
  Tensor gradient(b, cotangents[0]);
  return {gather(gradient, gradient.wrap(getIndices()), getBatchDims())};
}

SmallVector<Factor, 4> ScatterOp::getFactors() {
  SmallVector<Factor, 4> factors = lookupOf(*this).factors(2, 0);
  for (int64_t dim : range(getBatchDims(), getIndices().getType().getRank()))
    factors[dim].reduction = Reduction::Sum;
  factors.push_back(lookupOf(*this).indexedFactor(2, std::nullopt));
  return factors;
}

Operation *ScatterOp::localize(const Shard &shard) {
  if (shard.part->dim == getBatchDims())
    getUpdatesMutable().set(LocalIndices(*this, lookupOf(*this), shard).mask(getUpdates()));
  return *this;
}

int64_t ScatterOp::getFlops() { return getUpdates().getType().getNumElements(); }

} // namespace dtc::graph
