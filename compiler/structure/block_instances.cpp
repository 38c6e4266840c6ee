// The forward ops of a block are known by their scope. The rest are found by following values:
// an op joins a block if it serves only that block, and an op of the update also if it continues
// the work of only that block. A new stage begins where a value has been through the caller.
//
//   %w  = read @blocks.3.w           serves only block 3           stage 0
//   %y  = dot %x, %w                 has the scope of block 3      stage 0
//   %g  = gradient %loss wrt %w      is split off for block 3      stage 1
//   %s  = reduce sum (%g * %g)       continues block 3             stage 1
//   %n  = sqrt(%s + ...)             has only scalars: the caller's
//   %w' = %w - %g / %n               continues block 3             stage 2
#include "compiler/structure/block_instances.h"

#include "compiler/analysis/blocks.h"
#include "compiler/analysis/op_cost.h"
#include "dialects/graph/carried.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// Instances are numbered from 1.
constexpr int kCaller = 0;

bool isScalar(Value value) { return shapeOf(value).empty(); }

class InstanceFinder {
public:
  explicit InstanceFinder(ProgramOp program)
      : code(*program.getBody()), states(program->getParentOp()) {}

  std::vector<BlockInstance> ofModel(int64_t leastCalls) && {
    auto gradients = code.getOps<GradientOp>();
    GradientOp gradient = gradients.empty() ? nullptr : *gradients.begin();
    auto forward = [&] {
      return llvm::to_vector<0>(llvm::make_pointer_range(
          llvm::make_range(code.begin(), gradient ? gradient->getIterator() : code.end())));
    };
    claimByScope(forward(), leastCalls);
    if (instances.empty())
      return {};
    claimServants(forward(), /*lastUser=*/gradient);
    SmallVector<Operation *, 0> update;
    if (gradient) {
      splitGradient(gradient);
      update = opsAfter(gradient);
      claimContinuations(update);
    }
    claimServants(allOps(), /*lastUser=*/nullptr);
    copyFreeOperands();
    if (!findChains(forward()))
      return {};
    if (gradient)
      assignStages(opsAfter(gradient));
    return std::move(*this).collect();
  }

  std::vector<BlockInstance> ofInitializers(ArrayRef<graph::CallOp> calls) && {
    DenseMap<Attribute, int> binders;
    for (graph::CallOp call : calls) {
      instances.push_back({.scope = scopeOf(call)});
      for (Attribute state : call.getStatesAttr())
        binders[state] = static_cast<int>(instances.size());
    }
    for (WriteOp write : code.getOps<WriteOp>())
      owners[write] = binders.lookup(write.getStateAttr());
    claimServants(allOps(), /*lastUser=*/nullptr);
    copyFreeOperands();
    return std::move(*this).collect();
  }

private:
  int ownerOf(Operation *op) const { return owners.lookup(op); }
  int ownerOf(Value value) const { return owners.lookup(value.getDefiningOp()); }

  SmallVector<Operation *, 0> allOps() const {
    return llvm::to_vector<0>(llvm::make_pointer_range(code));
  }
  SmallVector<Operation *, 0> opsAfter(Operation *op) const {
    return llvm::to_vector<0>(
        llvm::make_pointer_range(llvm::make_range(std::next(op->getIterator()), code.end())));
  }

  /// What passes between the program and the runtime stays in the caller, and so do the batch's
  /// rows.
  bool staysInCaller(Operation *op) const {
    return isa<OutputOp, StatusOp, CheckOp, ScalarOp>(op) || bringsRows(op);
  }

  void claimByScope(ArrayRef<Operation *> ops, int64_t leastCalls) {
    const Blocks blocks(code.getParentOp());
    DenseMap<ScopeAttr, int> numbers;
    for (Operation *op : ops) {
      auto isActivation = [&](Value value) { return activations.contains(value.getDefiningOp()); };
      if (!bringsRows(op) && llvm::none_of(op->getOperands(), isActivation))
        continue;
      activations.insert(op);
      ScopeAttr block = blocks.outermostAround(scopeOf(op), leastCalls);
      if (!block || staysInCaller(op) || isa<WriteOp>(op))
        continue;
      auto [number, isNew] = numbers.try_emplace(block, numbers.size() + 1);
      if (isNew)
        instances.push_back({.scope = block});
      owners[op] = number->second;
    }
  }

  /// Gives each instance the ops that only it uses, such as the reads of its weights. Users from
  /// `lastUser` on do not count. Activations are left out, or the first block would get the
  /// embedding.
  void claimServants(ArrayRef<Operation *> ops, Operation *lastUser) {
    for (Operation *op : llvm::reverse(ops)) {
      if (ownerOf(op) != kCaller || staysInCaller(op) || activations.contains(op) ||
          isa<GradientOp>(op))
        continue;
      std::optional<int> sole;
      for (Operation *user : op->getUsers())
        if (!lastUser || user->isBeforeInBlock(lastUser))
          sole = sole.value_or(ownerOf(user)) == ownerOf(user) ? ownerOf(user) : kCaller;
      if (sole)
        owners[op] = *sole;
    }
  }

  void splitGradient(GradientOp &gradient) {
    std::vector<SmallVector<OpResult>> results(instances.size() + 1);
    for (auto [source, result] : llvm::zip_equal(gradient.getSources(), gradient->getResults()))
      results[ownerOf(source)].push_back(result);
    Builder b(originOf(gradient), gradient);
    GradientOp whole = gradient;
    for (auto [owner, own] : llvm::enumerate(results)) {
      if (own.empty() && owner != kCaller)
        continue;
      auto sources = llvm::map_to_vector(
          own, [&](OpResult result) { return whole.getSources()[result.getResultNumber()]; });
      auto part = GradientOp::create(b, ValueRange(sources).getTypes(), whole.getLoss(), sources);
      for (auto [old, result] : llvm::zip_equal(own, part.getResults()))
        old.replaceAllUsesWith(result);
      owners[part] = static_cast<int>(owner);
      if (owner == kCaller)
        gradient = part;
    }
    whole.erase();
  }

  /// Sums of scalars, as for a norm over all parameters, would otherwise run through every
  /// instance.
  void claimContinuations(ArrayRef<Operation *> ops) {
    for (Operation *op : ops) {
      const bool isOnScalars = op->getNumResults() > 0 &&
                               llvm::all_of(op->getOperands(), isScalar) &&
                               llvm::all_of(op->getResults(), isScalar);
      if (isOnScalars || staysInCaller(op) || isa<GradientOp>(op))
        continue;
      std::optional<int> sole;
      for (Value operand : op->getOperands())
        if (int owner = ownerOf(operand); owner != kCaller)
          sole = sole.value_or(owner) == owner ? owner : kCaller;
      if (sole)
        owners[op] = *sole;
    }
  }

  /// A broadcast or a view that is passed to a function would have to be stored.
  void copyFreeOperands() {
    DenseMap<std::pair<Operation *, int>, Operation *> copies;
    for (Operation *op : allOps())
      if (ownerOf(op) != kCaller)
        copyFreeOperands(op, copies);
  }

  void copyFreeOperands(Operation *user,
                        DenseMap<std::pair<Operation *, int>, Operation *> &copies) {
    const int owner = ownerOf(user);
    for (OpOperand &operand : user->getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      if (ownerOf(source) != kCaller || !isFree(source) || isa<GradientOp>(user) ||
          gradientSources().contains(operand.get()))
        continue;
      Operation *copy = copies.lookup({source, owner});
      if (!copy) {
        copy = copies[{source, owner}] = OpBuilder(user).clone(*source);
        owners[copy] = owner;
        copyFreeOperands(copy, copies);
      }
      operand.set(copy->getResult(0));
    }
  }

  /// A gradient counts only the uses of these very values, and not those of a copy.
  const DenseSet<Value> &gradientSources() {
    if (!sources) {
      sources.emplace();
      for (GradientOp gradient : code.getOps<GradientOp>())
        sources->insert_range(gradient.getSources());
    }
    return *sources;
  }

  /// Returns false if the forward pass of an instance waits for the caller or for a later instance.
  bool findChains(ArrayRef<Operation *> forward) {
    // The last instance that each op depends on.
    DenseMap<Operation *, int> lastSource;
    for (Operation *op : forward) {
      const int owner = ownerOf(op);
      int last = owner;
      for (Value operand : op->getOperands()) {
        const int source = lastSource.lookup(operand.getDefiningOp());
        last = std::max(last, source);
        if (owner == kCaller || ownerOf(operand) == owner)
          continue;
        if (source >= owner)
          return false;
        instances[owner - 1].followsAnother |= source > 0 && source == owner - 1;
      }
      lastSource[op] = last;
    }
    return true;
  }

  /// All instances run a stage before any runs the next, so calls cannot wait for each other.
  void assignStages(ArrayRef<Operation *> update) {
    for (Operation *op : update) {
      int stage = 1;
      for (Value operand : op->getOperands()) {
        const bool leavesInstance = ownerOf(operand) != kCaller && ownerOf(operand) != ownerOf(op);
        stage = std::max(stage, stages.lookup(operand.getDefiningOp()) + leavesInstance);
      }
      stages[op] = stage;
    }
    // Then each op moves to the stage of its first user, so that one kernel can have both.
    for (Operation *op : llvm::reverse(update)) {
      auto isOwn = [&](Operation *user) { return ownerOf(user) == ownerOf(op); };
      if (ownerOf(op) != kCaller && !op->use_empty() && llvm::all_of(op->getUsers(), isOwn))
        stages[op] = *llvm::min_element(llvm::map_to_vector(
            op->getUsers(), [&](Operation *user) { return stages.lookup(user); }));
    }
  }

  std::vector<BlockInstance> collect() && {
    for (Operation &op : code) {
      if (int owner = ownerOf(&op); owner != kCaller) {
        instances[owner - 1].ops.push_back(&op);
        instances[owner - 1].stages.push_back(stages.lookup(&op));
      }
    }
    std::erase_if(instances, [](const BlockInstance &instance) { return instance.ops.empty(); });
    return std::move(instances);
  }

  Block &code;
  SymbolTable states;
  std::vector<BlockInstance> instances;
  DenseMap<Operation *, int> owners, stages;
  /// The forward ops that depend on the batch.
  DenseSet<Operation *> activations;
  std::optional<DenseSet<Value>> sources;
};

} // namespace

std::vector<BlockInstance> findBlockInstances(ProgramOp program, int64_t leastCalls) {
  return InstanceFinder(program).ofModel(leastCalls);
}

std::vector<BlockInstance> findInitializers(ProgramOp program, ArrayRef<graph::CallOp> calls) {
  return InstanceFinder(program).ofInitializers(calls);
}

} // namespace dtc
