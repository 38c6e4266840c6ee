#include "compiler/sharding/propagate/insert_reshards.h"

#include "compiler/analysis/op_cost.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

namespace {

bool isCopiedPerUse(Value value) {
  // A widening cast stays single, so that a sum that passes through it has one user.
  if (Operation *op = value.getDefiningOp(); isExpansion(op) && !isWidening(op))
    return true;
  Value source = value;
  while (auto view = source.getDefiningOp<View>())
    source = view->getOperand(0);
  return source != value && readBehind(source);
}

bool isGathered(Placement from, Placement to) {
  auto source = dyn_cast<SplitAttr>(from), target = dyn_cast<SplitAttr>(to);
  return source && !(target && areDisjoint(source.getPart(), target.getPart()));
}

class ReshardInserter {
public:
  ReshardInserter(const InlinedView &view, const PlacementSolver &solver,
                  const ReshardOptions &options)
      : view(view), solver(solver), options(options) {}

  void run(ProgramOp program) {
    // All questions are asked first, because the view does not survive a change.
    SmallVector<Mismatch> mismatches;
    for (Block *code : flatBlocksOf(program)) {
      for (Operation &op : *code) {
        setPlacement(&op, llvm::map_to_vector<1>(op.getResults(), [&](Value result) {
          return solver.placementOf(result);
        }));
        for (OpOperand &operand : op.getOpOperands()) {
          if (solver.placementOf(operand.get()) != solver.demandOf(operand))
            mismatches.push_back(describe(operand));
          if (isa<ReplicatedAttr>(solver.demandOf(operand)))
            neededWhole.insert(operand.get());
        }
      }
    }
    for (const Mismatch &mismatch : mismatches) {
      OpOperand &operand = *mismatch.operand;
      operand.set(provide(operand.get(), solver.demandOf(operand), mismatch));
      if (mismatch.isForced)
        markForced(operand.get().getDefiningOp());
    }
  }

private:
  /// An operand that does not arrive as its owner needs it.
  struct Mismatch {
    OpOperand *operand;
    /// The ops that compute it and that first use it. Either may lie beyond a border.
    Operation *source, *user;
    bool isForced;
  };

  Mismatch describe(OpOperand &operand) const {
    const Placement to = solver.demandOf(operand);
    const SmallVector<OpOperand *, 4> uses = view.usesThrough(operand);
    Operation *user = uses.empty() ? operand.getOwner() : uses.front()->getOwner();
    for (OpOperand *use : uses)
      if (phaseOf(use->getOwner()) < phaseOf(user))
        user = use->getOwner();
    const bool isForced = options.isForced && isGathered(solver.placementOf(operand.get()), to) &&
                          (isa<SplitAttr>(to) || llvm::any_of(uses, [&](OpOperand *use) {
                             return options.isForced(*use);
                           }));
    return {&operand, solver.sourceOf(operand.get()).getDefiningOp(), user, isForced};
  }

  /// State is gathered anew in each phase, so that it is not kept whole in between. But a block
  /// that is recomputed holds on to it for its gradient, if its activations outweigh it anyway.
  Phase phaseOfGather(Value state, Operation *user) const {
    constexpr int64_t kNegligibleBytes = 1 << 16;
    Phase phase = phaseOf(user);
    if (phase != Phase::Recompute)
      return phase;
    while (isa<View>(user) && user->hasOneUse())
      user = *user->user_begin();
    int64_t activations = graph::bytesOf(user->getResult(0)) / solver.getAxis().getRanks();
    return graph::bytesOf(state) <= std::max(activations, kNegligibleBytes) ? Phase::Backward
                                                                            : phase;
  }

  /// Users that get the same answer share one reshard.
  Phase phaseOfReshard(Value value, Placement to, Operation *user) const {
    if (readBehind(value))
      return phaseOfGather(value, user);
    bool isAnew =
        options.regathers && isGathered(placementOf(value), to) && phaseOf(user) != Phase::Forward;
    return isAnew ? Phase::Backward : Phase::Forward;
  }

  /// Users come in order, so the first one's reshard serves the rest.
  Value provide(Value value, Placement to, const Mismatch &mismatch) {
    Placement from = placementOf(value);
    Placement whole = ReplicatedAttr::get(to.getContext());
    if (from == to)
      return value;
    if (from != whole && to != whole &&
        (isa<PendingAttr>(to) || (isa<PendingAttr>(from) && neededWhole.contains(value))))
      return provide(provide(value, whole, mismatch), to, mismatch);

    const Phase phase = phaseOfReshard(value, to, mismatch.user);
    Value &reshard = reshards[{value, to, static_cast<unsigned>(phase)}];
    if (reshard)
      return reshard;
    // Terms are reduced at once, which frees them; all else waits for its first user.
    const bool reduces = isa<PendingAttr>(from);
    graph::Builder b(originOf(reduces ? mismatch.source : mismatch.user),
                     mismatch.operand->getOwner());
    if (reduces)
      b.setInsertionPointAfterValue(value);
    return reshard = ReshardOp::create(b, value.getType(), value, from, to);
  }

  const InlinedView &view;
  const PlacementSolver &solver;
  const ReshardOptions &options;
  DenseSet<Value> neededWhole;
  DenseMap<std::tuple<Value, Placement, unsigned>, Value> reshards;
};

} // namespace

ReadOp readBehind(Value value) {
  auto map = value.getDefiningOp<MapOp>();
  if (map && map.getFunction() == Function::Cast &&
      graph::bytesOf(value) < graph::bytesOf(map.getOperand(0)))
    value = map.getOperand(0);
  return value.getDefiningOp<ReadOp>();
}

void copyPerUse(ProgramOp program) {
  for (Block *code : flatBlocksOf(program)) {
    // Going backwards visits each copy too, and so copies whole chains.
    for (Operation *user = code->empty() ? nullptr : &code->back(); user;
         user = user->getPrevNode()) {
      for (OpOperand &operand : user->getOpOperands()) {
        if (!isCopiedPerUse(operand.get()))
          continue;
        Operation *source = operand.get().getDefiningOp();
        Operation *copy = OpBuilder(user).clone(*source);
        if (!isBorder(user))
          setOrigin(copy, originOf(source).withPhase(phaseOf(user)));
        operand.set(copy->getResult(0));
        if (source->use_empty())
          source->erase();
      }
    }
  }
}

void insertReshards(ProgramOp program, const InlinedView &view, const PlacementSolver &solver,
                    const ReshardOptions &options) {
  ReshardInserter(view, solver, options).run(program);
}

} // namespace dtc
