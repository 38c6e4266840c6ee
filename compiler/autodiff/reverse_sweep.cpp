#include "compiler/autodiff/reverse_sweep.h"

#include "compiler/autodiff/scan.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

/// The one dimension along which `pad` adds anything, if it leaves its operand in one piece.
std::optional<int64_t> paddedDim(PadOp pad) {
  Dims dims = range(0, pad.getType().getRank());
  llvm::erase_if(dims,
                 [&](int64_t dim) { return shapeOf(pad)[dim] == shapeOf(pad.getInput())[dim]; });
  if (dims.size() != 1 || pad.getSteps()[dims.front()] != 1)
    return std::nullopt;
  return dims.front();
}

} // namespace

void ReverseSweep::Sum::add(Tensor term) {
  auto pad = term.value().getDefiningOp<PadOp>();
  if (pad && paddedDim(pad) && tryToAddTile(pad))
    return;
  dense = dense ? (term.wrap(dense) + term).value() : term.value();
}

Value ReverseSweep::Sum::finish(Builder &b) {
  if (tiles.empty())
    return dense;
  Tensor tiled = tiles.size() == 1 ? Tensor(b, tiles.begin()->second) : joinTiles(b);
  tiles.clear();
  return dense = dense ? tiled.wrap(dense) + tiled : tiled;
}

bool ReverseSweep::Sum::tryToAddTile(PadOp pad) {
  if (!tiles.empty() && paddedDim(pad) != dim)
    return false;
  dim = *paddedDim(pad);
  int64_t start = pad.getStarts()[dim];
  auto next = tiles.lower_bound(start);
  if (next != tiles.end() && next->first < start + lengthOf(pad))
    return false;
  if (next != tiles.begin() && std::prev(next)->first + lengthOf(std::prev(next)->second) > start)
    return false;
  tiles.emplace(start, pad);
  return true;
}

Tensor ReverseSweep::Sum::joinTiles(Builder &b) {
  SmallVector<Tensor> parts;
  int64_t covered = 0;
  for (auto it = tiles.begin(); it != tiles.end(); ++it) {
    auto [start, tile] = *it;
    int64_t end = start + lengthOf(tile);
    int64_t after = std::next(it) == tiles.end() ? shapeOf(tile)[dim] - end : 0;
    parts.push_back(padAlong({b, tile.getInput()}, dim, start - covered, after));
    covered = end;
  }
  return concat(parts, dim);
}

void ReverseSweep::add(Value value, Value term) { sums[value].add({b, term}); }

Value ReverseSweep::gradientOf(Value value) {
  auto sum = sums.find(value);
  return sum == sums.end() ? nullptr : sum->second.finish(b);
}

void ReverseSweep::replaceResults(GradientOp gradient) {
  for (auto [source, result] : llvm::zip_equal(gradient.getSources(), gradient.getResults())) {
    Value total = gradientOf(source);
    result.replaceAllUsesWith(total ? total : fullLike({b, source}, 0).value());
  }
}

void ReverseSweep::run(ArrayRef<Operation *> ops) {
  for (Operation *op : llvm::reverse(ops)) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return sums.contains(result); }))
      continue;
    b.setOrigin(originOf(op).withPhase(Phase::Backward));
    auto cotangents =
        llvm::map_to_vector(op->getResults(), [&](Value result) { return gradientOf(result); });
    auto wanted = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &operand) {
      return varied.contains(operand.get()) &&
             (!isa<Differentiable>(op) || carriesGradient(operand));
    });
    std::optional<SmallVector<Value>> gradients =
        rule ? rule(op, cotangents, wanted) : std::nullopt;
    if (auto scan = dyn_cast<ScanOp>(op); scan && llvm::is_contained(wanted, true))
      gradients = differentiateScan(b, scan, cotangents, wanted);
    if (auto own = dyn_cast<Differentiable>(op);
        !gradients && own && llvm::is_contained(wanted, true))
      gradients = own.vjp(b, cotangents, wanted);
    if (gradients)
      for (auto [operand, isWanted, gradient] : llvm::zip(op->getOperands(), wanted, *gradients))
        if (isWanted && gradient)
          add(operand, gradient);
  }
}

} // namespace dtc
