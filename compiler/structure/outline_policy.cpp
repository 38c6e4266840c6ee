#include "compiler/structure/outline_policy.h"

#include "compiler/analysis/op_cost.h"
#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc {

using namespace graph;

OutlinePolicy::OutlinePolicy(ProgramOp program, ArrayRef<BlockInstance> instances,
                             const SymbolTable &states)
    : states(states) {
  for (auto [index, block] : llvm::enumerate(instances))
    for (Operation *op : block.ops)
      owners[op] = index + 1;
  for (GradientOp gradient : program.getOps<GradientOp>()) {
    loss = gradient.getLoss();
    varied.insert_range(gradient.getSources());
  }
  const auto forward =
      llvm::filter_to_vector(llvm::make_pointer_range(*program.getBody()),
                             [](Operation *op) { return phaseOf(op) == Phase::Forward; });
  if (loss) {
    reached = reachedByGradient(loss);
    spreadVaried(forward, varied);
  }
  for (Operation *op : llvm::reverse(forward)) {
    size_t last = owners.lookup(op);
    for (Operation *user : op->getUsers())
      last = std::max(last, lastReaders.lookup(user));
    lastReaders[op] = last;
  }
}

bool OutlinePolicy::getsGradient(OpOperand &use) const {
  return varied.contains(use.get()) && carriesGradient(use) &&
         llvm::any_of(use.getOwner()->getResults(),
                      [&](Value result) { return reached.contains(result); });
}

/// It may be widened or viewed.
bool OutlinePolicy::isWeight(Value value) const {
  Operation *op = value.getDefiningOp();
  if (isa<View>(op) || isCast(op))
    return isWeight(op->getOperand(0));
  auto read = dyn_cast<ReadOp>(op);
  return read && !shapeOf(read).empty() &&
         llvm::is_contained({Role::Parameter, Role::Copy},
                            states.lookup<StateOp>(read.getStateAttr().getAttr()).getRole());
}

/// Kernels fuse along the one tensor that runs from block to block. The gradient of any other
/// input, such as a skip connection, is stored by the call and summed by the caller.
bool OutlinePolicy::hasCostlyBorder(const BlockInstance &block) const {
  constexpr int64_t kNegligibleShare = 100;
  llvm::SmallDenseSet<Value> inputs;
  int64_t inside = 0, crossing = 0, largest = 0;
  for (Operation *op : block.ops) {
    if (phaseOf(op) == Phase::Forward && !isFree(op) && op->getNumResults() > 0)
      inside += bytesOf(op->getResult(0));
    for (OpOperand &operand : op->getOpOperands()) {
      if (owners.lookup(operand.get().getDefiningOp()) != owners.lookup(op) &&
          getsGradient(operand) && inputs.insert(operand.get()).second) {
        crossing += bytesOf(operand.get());
        largest = std::max(largest, bytesOf(operand.get()));
      }
    }
  }
  return kNegligibleShare * (crossing - largest) > inside;
}

/// Logits of its own, as for an early exit, are computed in chunks together with their gradient. A
/// suspend would stand between the two. They are a product that no later block needs, and the
/// block's largest.
bool OutlinePolicy::hasOwnHead(const BlockInstance &block) const {
  int64_t handedOn = 0, aside = 0;
  for (Operation *op : block.ops) {
    if (!isa<DotOp>(op) || phaseOf(op) != Phase::Forward)
      continue;
    int64_t &most = lastReaders.lookup(op) > owners.lookup(op) ? handedOn : aside;
    most = std::max(most, bytesOf(op->getResult(0)));
  }
  return handedOn > 0 && aside > handedOn;
}

bool OutlinePolicy::suitsFunction(const BlockInstance &block) const {
  auto suits = [&](Operation *op) {
    auto isOwn = [&](Operation *other) { return owners.lookup(other) == owners.lookup(op); };
    // Images keep their layout from block to block, all blocks share one branch, and observers move
    // into the backward pass.
    if (isa<ConvolveOp, WhenOp, DistributeOp, LayerOp>(op) || op->getNumRegions() > 0 ||
        (phaseOf(op) == Phase::Backward && !isa<GradientOp>(op)))
      return false;
    // A weight that blocks share would be gathered once, and kept whole for all of them.
    for (Value operand : op->getOperands())
      if (!isOwn(operand.getDefiningOp()) && isWeight(operand))
        return false;
    // A view that leaves would have to be stored.
    return !isFree(op) || isa<ReshapeOp, ConstantOp>(op) || llvm::all_of(op->getUsers(), isOwn);
  };
  return llvm::all_of(block.ops, suits) && !hasCostlyBorder(block) && !hasOwnHead(block);
}

} // namespace dtc
