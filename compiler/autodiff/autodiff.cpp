#include "compiler/autodiff/observers.h"
#include "compiler/autodiff/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_AUTODIFF
#include "compiler/autodiff/passes.h.inc"

namespace {

using namespace graph;

/// The one dimension along which `pad` adds anything, if it leaves its operand in one piece.
std::optional<int64_t> paddedDim(PadOp pad) {
  Dims dims = range(0, pad.getType().getRank());
  llvm::erase_if(dims,
                 [&](int64_t dim) { return shapeOf(pad)[dim] == shapeOf(pad.getInput())[dim]; });
  if (dims.size() != 1 || pad.getSteps()[dims.front()] != 1)
    return std::nullopt;
  return dims.front();
}

/// The gradient of one value, as its users add to it. A tensor that is cut into many slices gets
/// its gradient as one concatenation, not as a sum of as many tensors that are mostly zero.
class GradientSum {
public:
  void add(Tensor term) {
    auto pad = term.value().getDefiningOp<PadOp>();
    if (pad && paddedDim(pad) && tryToAddTile(pad))
      return;
    dense = dense ? (term.wrap(dense) + term).value() : term.value();
  }

  Tensor finish(Builder &b) {
    if (tiles.empty())
      return {b, dense};
    Tensor tiled = tiles.size() == 1 ? Tensor(b, tiles.begin()->second) : joinTiles(b);
    return dense ? tiled.wrap(dense) + tiled : tiled;
  }

private:
  int64_t lengthOf(PadOp tile) const { return shapeOf(tile.getInput())[dim]; }

  bool tryToAddTile(PadOp pad) {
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

  Tensor joinTiles(Builder &b) {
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

  Value dense;
  /// Pads along `dim` whose operands do not overlap, by where those start.
  std::map<int64_t, PadOp> tiles;
  int64_t dim = 0;
};

/// A gradient with respect to one read of a state must count the uses of all its reads.
void mergeReads(ProgramOp program) {
  DenseMap<Attribute, ReadOp> first;
  for (ReadOp read : llvm::make_early_inc_range(program.getOps<ReadOp>())) {
    if (auto [known, isNew] = first.try_emplace(read.getStateAttr(), read); !isNew) {
      read.replaceAllUsesWith(known->second.getResult());
      read.erase();
    }
  }
}

/// The values that vary with the sources.
DenseSet<Value> variedBy(GradientOp gradient) {
  DenseSet<Value> varied(gradient.getSources().begin(), gradient.getSources().end());
  for (Operation &op : llvm::make_range(gradient->getBlock()->begin(), gradient->getIterator()))
    for (OpOperand &operand : op.getOpOperands())
      if (varied.contains(operand.get()) && carriesGradient(operand))
        varied.insert(op.getResult(0));
  return varied;
}

void expand(GradientOp gradient) {
  DenseSet<Value> varied = variedBy(gradient);
  Builder b(withPhase(gradient.getLoc(), Phase::Backward), gradient);
  Operation *last = gradient->getPrevNode();
  DenseMap<Value, GradientSum> sums;
  DenseMap<Value, Value> finished;
  sums[gradient.getLoss()].add(fullLike({b, gradient.getLoss()}, 1));

  for (Operation *op = last; op; op = op->getPrevNode()) {
    auto sum = op->getNumResults() ? sums.find(op->getResult(0)) : sums.end();
    if (sum == sums.end())
      continue;
    b.setLoc(withPhase(op->getLoc(), Phase::Backward));
    Tensor total = sum->second.finish(b);
    finished[op->getResult(0)] = total;
    for (OpOperand &operand : op->getOpOperands())
      if (varied.contains(operand.get()) && carriesGradient(operand))
        sums[operand.get()].add(
            cast<Differentiable>(op).pullBack(operand.getOperandNumber(), total));
  }

  for (auto [source, result] : llvm::zip_equal(gradient.getSources(), gradient.getResults())) {
    Value total = finished.lookup(source);
    result.replaceAllUsesWith(total ? total : fullLike({b, source}, 0).value());
  }
  hoistObservers(gradient);
  gradient.erase();
}

/// Removes the ops that only speak to autodiff.
void stripMarks(ProgramOp program) {
  for (Operation &op : llvm::make_early_inc_range(*program.getBody())) {
    auto map = dyn_cast<MapOp>(op);
    if (isa<LayerOp>(op) || (map && map.getFunction() == Function::Detach)) {
      op.getResult(0).replaceAllUsesWith(op.getOperand(0));
      op.erase();
    }
  }
}

struct Autodiff : impl::AutodiffBase<Autodiff> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      mergeReads(program);
      for (GradientOp gradient : llvm::to_vector(program.getOps<GradientOp>()))
        expand(gradient);
      stripMarks(program);
    }
  }
};

} // namespace
} // namespace dtc
