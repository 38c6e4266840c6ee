// How a graph.scan is split, which follows from the ops of its body.
//
// In `h = tanh(x[t] + dot(h, w))`, the rows of `h` are also the rows of the product, of the sum, of
// `x[t]` and of the next `h`. So each rank can run all the steps on its own rows of `h` and `x`.
// The columns of `h` meet the product's contraction instead, which would need a collective in each
// step, and the scan offers no such split.
#include "dialects/graph/scan.h"

using namespace mlir;

namespace dtc::graph {
namespace {

/// Users that are split differently may share such a value, so each gets a copy of its own.
bool isScalarBroadcast(Value value) {
  auto broadcast = value.getDefiningOp<BroadcastOp>();
  return broadcast && broadcast.getDims().empty();
}

/// 1 if the operand or result has time as dimension 0, which its value in the body lacks; else 0.
int64_t timeDimsOf(ScanOp scan, unsigned tensor) {
  const unsigned operands = scan->getNumOperands();
  return tensor < operands ? scan.isSliced(tensor) : scan.isStacked(tensor - operands);
}

DimPart shifted(DimPart part, int64_t dims) { return {part.dim + dims, part.size, part.stride}; }

/// Follows one part through a body. It reads only the types within the body.
class BodyCut {
public:
  BodyCut(ScanOp scan, unsigned tensor, DimPart part) : scan(scan), yield(yieldOf(scan)) {
    border.parts.resize(scan->getNumOperands() + scan->getNumResults());
    isValid = part.dim >= timeDimsOf(scan, tensor);
    if (isValid)
      markBorder(tensor, shifted(part, -timeDimsOf(scan, tensor)));
    while (isValid && !pending.empty())
      visit(pending.pop_back_val());
    isValid &= llvm::any_of(ArrayRef(border.parts).drop_front(scan->getNumOperands()),
                            [](const std::optional<DimPart> &cut) { return cut.has_value(); });
  }

  bool isValid;
  /// The parts of the scan's own operands and results.
  Cut border;
  DenseMap<Value, DimPart> values;
  DenseMap<Operation *, Cut> ops;

private:
  /// `part` is that of the tensor's value in the body.
  void markBorder(unsigned tensor, DimPart part) {
    const DimPart outer = shifted(part, timeDimsOf(scan, tensor));
    if (const std::optional<DimPart> known = std::exchange(border.parts[tensor], outer)) {
      isValid &= *known == outer;
      return;
    }
    const unsigned operands = scan->getNumOperands();
    if (tensor >= operands) {
      mark(yield.getValues()[tensor - operands], part);
      if (!scan.isStacked(tensor - operands))
        markBorder(tensor - operands, part);
      return;
    }
    for (ArgumentOp argument : bodyOf(scan).getOps<ArgumentOp>())
      if (argument.getIndex() == tensor)
        mark(argument, part);
    if (scan.isCarried(tensor))
      markBorder(operands + tensor, part);
  }

  void mark(Value value, DimPart part) {
    if (isScalarBroadcast(value))
      return;
    const auto [known, isNew] = values.try_emplace(value, part);
    isValid &= known->second == part;
    if (isNew)
      pending.push_back(value);
  }

  void visit(Value value) {
    const DimPart part = values.at(value);
    Operation *source = value.getDefiningOp();
    if (auto argument = dyn_cast<ArgumentOp>(source))
      markBorder(argument.getIndex(), part);
    else
      passThrough(source, source->getNumOperands() + cast<OpResult>(value).getResultNumber(), part);
    for (OpOperand &use : value.getUses()) {
      if (use.getOwner() == yield)
        markBorder(scan->getNumOperands() + use.getOperandNumber(), part);
      else if (auto counted = dyn_cast<CountOp>(use.getOwner()))
        isValid &= !llvm::is_contained(counted.getDims(), part.dim);
      else if (!isa<LayerOp>(use.getOwner()) || use.getOperandNumber() == 0)
        passThrough(use.getOwner(), use.getOperandNumber(), part);
    }
  }

  void passThrough(Operation *op, unsigned tensor, DimPart part) {
    const std::optional<Cut> cut = cutThrough(op, tensor, part);
    // A part of an iota, or of the result of a scatter, depends on the rank. A body does not know
    // it.
    if (!cut || cut->reduction || isa<IotaOp>(op) ||
        (isa<ScatterOp>(op) && !cut->parts.front().has_value())) {
      isValid = false;
      return;
    }
    isValid &= ops.try_emplace(op, *cut).first->second.parts == cut->parts;
    for (auto [other, otherPart] : llvm::enumerate(cut->parts))
      if (otherPart)
        mark(tensorOf(op, other), *otherPart);
  }

  ScanOp scan;
  YieldOp yield;
  SmallVector<Value> pending;
};

void shrink(Value value, DimPart part, int64_t localSize) {
  Dims shape(shapeOf(value));
  shape[part.dim] = shape[part.dim] / part.size * localSize;
  value.setType(typeOf(value).clone(shape));
}

void shrinkIfScalarBroadcast(OpOperand &operand, DimPart part, int64_t localSize) {
  if (!isScalarBroadcast(operand.get()))
    return;
  operand.set(OpBuilder(operand.getOwner()).clone(*operand.get().getDefiningOp())->getResult(0));
  shrink(operand.get(), part, localSize);
}

} // namespace

std::optional<Cut> cutThroughBody(ScanOp scan, unsigned tensor, DimPart part) {
  const BodyCut cut(scan, tensor, part);
  return cut.isValid ? std::optional(cut.border) : std::nullopt;
}

SmallVector<Factor, 4> ScanOp::getFactors() {
  SmallVector<Factor, 4> factors;
  DenseSet<std::pair<unsigned, int64_t>> seen;
  for (unsigned tensor = 0; tensor < getNumOperands() + getNumResults(); ++tensor) {
    for (auto [dim, size] : llvm::enumerate(shapeOf(tensorOf(*this, tensor)))) {
      if (seen.contains({tensor, dim}))
        continue;
      const std::optional<Cut> cut =
          cutThroughBody(*this, tensor, {static_cast<int64_t>(dim), size});
      if (!cut)
        continue;
      Factor factor = {{}, size};
      for (auto [other, part] : llvm::enumerate(cut->parts))
        if (part && seen.insert({other, part->dim}).second)
          factor.uses.push_back({static_cast<unsigned>(other), part->dim});
      // A factor cannot say that its index is only a part of some dimension.
      if (llvm::all_of(factor.uses, [&](const FactorUse &use) {
            return shapeOf(tensorOf(*this, use.tensorIndex))[use.first] == factor.splittableSize;
          }))
        factors.push_back(std::move(factor));
    }
  }
  return factors;
}

Operation *ScanOp::localize(const Shard &shard) {
  YieldOp yield = yieldOf(*this);
  // The body still has whole shapes, and so tells which results are split.
  const auto results = getResults();
  const auto firstSplit = llvm::find_if(results, [&](OpResult result) {
    const unsigned index = result.getResultNumber();
    return shapeOf(result).drop_front(isStacked(index)) != shapeOf(yield.getValues()[index]);
  });
  if (firstSplit == results.end())
    return *this;
  const BodyCut cut(*this, getNumOperands() + (*firstSplit).getResultNumber(), *shard.part);
  assert(cut.isValid && "the scan was split along no factor of its own");

  for (Operation &op : bodyOf(*this)) {
    for (OpResult result : op.getResults())
      if (auto part = cut.values.find(result); part != cut.values.end())
        shrink(result, part->second, shard.localSize);
    const auto found = cut.ops.find(&op);
    if (found == cut.ops.end())
      continue;
    const ArrayRef<std::optional<DimPart>> parts = found->second.parts;
    for (auto [operand, part] : llvm::zip(op.getOpOperands(), parts))
      if (part)
        shrinkIfScalarBroadcast(operand, *part, shard.localSize);
    const auto *first = llvm::find_if(parts.drop_front(op.getNumOperands()),
                                      [](const auto &part) { return part.has_value(); });
    cast<Shardable>(op).localize({*first, shard.localSize, shard.rank});
  }
  for (OpOperand &operand : yield->getOpOperands()) {
    const unsigned tensor = getNumOperands() + operand.getOperandNumber();
    if (const std::optional<DimPart> part = cut.border.parts[tensor])
      shrinkIfScalarBroadcast(operand, shifted(*part, -timeDimsOf(*this, tensor)), shard.localSize);
  }
  return *this;
}

} // namespace dtc::graph
