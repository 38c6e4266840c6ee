#include "compiler/sharding/propagate/insert_reshards.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {

using namespace dist;
using namespace graph;

namespace {

bool isCopiedPerUse(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<BroadcastOp, IotaOp>(op))
    return true;
  Value source = value;
  while (auto view = source.getDefiningOp<View>())
    source = view->getOperand(0);
  return source != value && readBehind(source);
}

class ReshardInserter {
public:
  ReshardInserter(const PlacementSolver &solver, const ReshardOptions &options)
      : solver(solver), options(options) {}

  void run(Block &code) {
    SmallVector<OpOperand *> mismatched;
    for (Operation &op : code) {
      setPlacement(&op, llvm::map_to_vector<1>(op.getResults(), [&](Value result) {
        return solver.placementOf(result);
      }));
      for (OpOperand &operand : op.getOpOperands()) {
        if (solver.placementOf(operand.get()) != solver.demandOf(operand))
          mismatched.push_back(&operand);
        if (isa<ReplicatedAttr>(solver.demandOf(operand)))
          neededWhole.insert(operand.get());
      }
    }
    for (OpOperand *operand : mismatched) {
      Placement to = solver.demandOf(*operand);
      bool isForced = options.isForced && isGathered(placementOf(operand->get()), to) &&
                      (isa<SplitAttr>(to) || options.isForced(*operand));
      operand->set(provide(operand->get(), to, operand->getOwner()));
      if (isForced)
        markForced(operand->get().getDefiningOp());
    }
  }

private:
  static bool isGathered(Placement from, Placement to) {
    auto source = dyn_cast<SplitAttr>(from), target = dyn_cast<SplitAttr>(to);
    return source && !(target && areDisjoint(source.getPart(), target.getPart()));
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
  Value provide(Value value, Placement to, Operation *user) {
    Placement from = placementOf(value);
    Placement whole = ReplicatedAttr::get(to.getContext());
    if (from == to)
      return value;
    if (from != whole && to != whole &&
        (isa<PendingAttr>(to) || (isa<PendingAttr>(from) && neededWhole.contains(value))))
      return provide(provide(value, whole, user), to, user);

    Value &reshard = reshards[{value, to, static_cast<unsigned>(phaseOfReshard(value, to, user))}];
    if (reshard)
      return reshard;
    // Terms are reduced at once, which frees them; all else waits for its first user.
    Builder b(isa<PendingAttr>(from) ? originOf(value) : originOf(user), user);
    if (isa<PendingAttr>(from))
      b.setInsertionPointAfterValue(value);
    return reshard = ReshardOp::create(b, value.getType(), value, from, to);
  }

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

void copyPerUse(Block &code) {
  // Going backwards visits each copy too, and so copies whole chains.
  for (Operation *user = code.empty() ? nullptr : &code.back(); user; user = user->getPrevNode()) {
    for (OpOperand &operand : user->getOpOperands()) {
      if (!isCopiedPerUse(operand.get()))
        continue;
      Operation *source = operand.get().getDefiningOp();
      Operation *copy = OpBuilder(user).clone(*source);
      setOrigin(copy, originOf(source).withPhase(phaseOf(user)));
      operand.set(copy->getResult(0));
      if (source->use_empty())
        source->erase();
    }
  }
}

void insertReshards(Block &code, const PlacementSolver &solver, const ReshardOptions &options) {
  ReshardInserter(solver, options).run(code);
}

} // namespace dtc
