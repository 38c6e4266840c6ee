// Finds out whether a step can be cut into micro-batches at a fair price.
//
// Cutting is exact for any step. But an op that needs a sum over all rows must wait until a loop
// over the micro-batches has computed it:
//
//   sum(errors) / count(labels)   The count takes an earlier loop, which costs next to nothing.
//   sqrt(variance(errors))        The mean, the variance and the gradient of the mean each take a
//   pass
//                                 through the model. That is the most that is accepted.
//   layer(x - mean(x))            A sum goes into a layer, as in batch norm. Every such layer would
//   take
//                                 passes of its own, so this is a coupling.
//   images @ texts.T              Learned rows meet those of other micro-batches, so all would have
//   to be
//                                 kept. This is a coupling too.
//
// The question is asked before autodiff. So one sweep finds what each forward op waits for, and a
// sweep in reverse finds what its gradient will wait for.
#include "compiler/batch/micro_axis.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

constexpr int kMostEarlierLoops = 3;

/// What a value needs of all the micro-batches.
struct Needs {
  /// An op that combines rows, and one that takes learned rows from all the micro-batches.
  Operation *any = nullptr, *learnedRows = nullptr;
  /// The longest chain of learned sums. Each takes a pass through the model.
  int loops = 0;

  void add(const Needs &other) {
    any = any ? any : other.any;
    learnedRows = learnedRows ? learnedRows : other.learnedRows;
    loops = std::max(loops, other.loops);
  }
};

class CouplingFinder {
public:
  explicit CouplingFinder(Propagation &step) : step(step), layers(step.layers()) {}

  Operation *find() {
    // What one block needs reaches the next only in a second sweep.
    for (int sweeps = step.program.getOps<FuncOp>().empty() ? 1 : 2; sweeps > 0; --sweeps)
      if (Operation *coupling = sweepForward())
        return coupling;
    for (GradientOp gradient : step.view.opsOf<GradientOp>())
      ofGradients.try_emplace(gradient.getLoss());
    return sweepBackward();
  }

private:
  bool isCut(Operation *op) const {
    auto isSplit = [&](Value x) { return isa<SplitAttr>(step.solver.placementOf(x)); };
    return llvm::any_of(op->getResults(), isSplit) ||
           llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
             return !isa<ReplicatedAttr>(step.solver.demandOf(operand));
           });
  }

  /// The op to blame if one that runs for each micro-batch cannot afford `needs`, or null.
  Operation *blameFor(Operation *op, const Needs &needs) const {
    if (!isCut(op))
      return nullptr;
    return needs.learnedRows || needs.loops <= kMostEarlierLoops ? needs.learnedRows : needs.any;
  }

  /// With what it takes to bring the operand to its owner.
  Needs needsOf(OpOperand &operand) const {
    Operation *op = operand.getOwner();
    // These two read only the shape of a tensor, or only name it.
    if (isa<CountOp>(op) || (isa<LayerOp>(op) && operand.getOperandNumber() > 0))
      return {};
    Needs needs;
    for (Value source : step.view.sourcesOf(operand.get()))
      needs.add(ofResults.lookup(source.getDefiningOp()));
    const Placement held = step.solver.placementOf(operand.get());
    if (held == step.solver.demandOf(operand) || isa<ReplicatedAttr>(held))
      return needs;
    const bool isLearned = layers.dependsOnParameters(operand.get());
    if (isa<PendingAttr>(held))
      needs.add({.any = step.solver.sourceOf(operand.get()).getDefiningOp(),
                 .loops = needs.loops + (isLearned ? 1 : 0)});
    else
      needs.add({.any = op, .learnedRows = isLearned ? op : nullptr});
    return needs;
  }

  Operation *sweepForward() {
    for (Operation *op : step.view.ops()) {
      if (phaseOf(op) != Phase::Forward || isa<GradientOp>(op))
        continue;
      Needs needs;
      for (OpOperand &operand : op->getOpOperands())
        needs.add(needsOf(operand));
      if (Operation *blamed = blameFor(op, needs))
        return blamed;
      if (needs.any && layers.isLayer(op))
        return needs.any;
      ofResults[op] = needs;
    }
    return nullptr;
  }

  /// What the gradient of `operand` needs of the forward pass: nothing if its owner is linear, and
  /// otherwise the operands of that, except the one in which it is linear.
  Needs savedFor(OpOperand &operand) const {
    Operation *op = operand.getOwner();
    SmallVector<bool> flags(op->getNumOperands(), true);
    Needs needs;
    if (isLinearIn(op, flags))
      return needs;
    llvm::fill(flags, false);
    flags[operand.getOperandNumber()] = true;
    for (OpOperand &other : op->getOpOperands())
      if (&other != &operand || !isLinearIn(op, flags))
        needs.add(needsOf(other));
    return needs;
  }

  Operation *sweepBackward() {
    for (Operation *op : llvm::reverse(step.view.ops())) {
      std::optional<Needs> incoming;
      for (Value result : op->getResults())
        if (auto found = ofGradients.find(result); found != ofGradients.end())
          (incoming ? *incoming : incoming.emplace()).add(found->second);
      for (OpOperand &operand : op->getOpOperands()) {
        if (!incoming || !carriesGradient(operand) || !layers.dependsOnParameters(operand.get()))
          continue;
        Needs needs = *incoming;
        needs.add(savedFor(operand));
        if (Operation *blamed = blameFor(op, needs))
          return blamed;
        // The gradient of what all rows share is a sum over them.
        if (isCut(op) && isa<ReplicatedAttr>(step.solver.demandOf(operand)))
          needs.add({.any = op, .loops = needs.loops + 1});
        if (layers.dependsOnBatch(operand.get()))
          ofGradients[operand.get()].add(needs);
      }
    }
    return nullptr;
  }

  Propagation &step;
  const LayerAnalysis &layers;
  DenseMap<Operation *, Needs> ofResults;
  DenseMap<Value, Needs> ofGradients;
};

} // namespace

Operation *MicroAxis::findCoupling() { return CouplingFinder(step).find(); }

} // namespace dtc
