#include "compiler/passes.h"
#include "compiler/sharding/solver.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PROPAGATEPLACEMENTS
#include "compiler/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

/// Splits the first dimension that wastes little on padding: the earlier the dimension, the less
/// rearranging a gather needs.
Placement splitForState(RankedTensorType type, AxisAttr axis) {
  constexpr double kLittlePadding = 1.05;
  Placement best = ReplicatedAttr::get(axis.getContext());
  auto least = static_cast<double>(type.getNumElements());
  double share = least / static_cast<double>(axis.getRanks());
  for (int64_t dim : range(0, type.getRank())) {
    auto split = SplitAttr::of(axis, {.dim = dim, .size = type.getDimSize(dim)});
    auto held = static_cast<double>(split.localType(type).getNumElements());
    if (held < least && least > share * kLittlePadding) {
      best = split;
      least = held;
    }
  }
  return best;
}

/// Whether each user should have its own copy of the op: those that cost nothing, so that each can
/// be placed as its user likes, and views of state, so that no gathered state is kept in a view.
bool isCopiedPerUse(Operation *op) {
  if (isa<BroadcastOp, IotaOp>(op))
    return true;
  Operation *source = op;
  while (isa<View>(source))
    source = source->getOperand(0).getDefiningOp();
  return source != op && isa<ReadOp>(source);
}

void copyPerUse(Block &code) {
  // Going backwards visits each copy too, and so copies whole chains.
  for (Operation *user = code.empty() ? nullptr : &code.back(); user; user = user->getPrevNode()) {
    for (OpOperand &operand : user->getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      if (!isCopiedPerUse(source))
        continue;
      Operation *copy = OpBuilder(user).clone(*source);
      copy->setLoc(withPhase(source->getLoc(), phaseOf(user->getLoc())));
      operand.set(copy->getResult(0));
      if (source->use_empty())
        source->erase();
    }
  }
}

class ReshardInserter {
public:
  ReshardInserter(const PlacementSolver &solver, int64_t ranks) : solver(solver), ranks(ranks) {}

  void run(Block &code) {
    SmallVector<OpOperand *> mismatched;
    for (Operation &op : code) {
      if (op.getNumResults() == 1)
        setPlacement(&op, solver.placementOf(op.getResult(0)));
      for (OpOperand &operand : op.getOpOperands()) {
        if (solver.placementOf(operand.get()) != solver.demandOf(operand))
          mismatched.push_back(&operand);
        if (isa<ReplicatedAttr>(solver.demandOf(operand)))
          neededWhole.insert(operand.get());
      }
    }
    for (OpOperand *operand : mismatched)
      operand->set(provide(operand->get(), solver.demandOf(*operand), operand->getOwner()));
  }

private:
  /// State is gathered anew in each phase, so that it is not kept whole in between. But a block
  /// that is recomputed holds on to it for its gradient, if its activations outweigh it anyway.
  Phase phaseOfGather(Value state, Operation *user) const {
    constexpr int64_t kNegligibleBytes = 1 << 16;
    Phase phase = phaseOf(user->getLoc());
    if (phase != Phase::Recompute)
      return phase;
    while (isa<View>(user) && user->hasOneUse())
      user = *user->user_begin();
    int64_t activations = graph::bytesOf(user->getResult(0)) / ranks;
    return graph::bytesOf(state) <= std::max(activations, kNegligibleBytes) ? Phase::Backward
                                                                            : phase;
  }

  /// Users come in order, so the first one's reshard serves the rest.
  Value provide(Value value, Placement to, Operation *user) {
    Placement from = placementOf(value.getDefiningOp());
    Placement whole = ReplicatedAttr::get(to.getContext());
    if (from == to)
      return value;
    if (from != whole && to != whole &&
        (isa<PendingAttr>(to) || (isa<PendingAttr>(from) && neededWhole.contains(value))))
      return provide(provide(value, whole, user), to, user);

    Phase phase = value.getDefiningOp<ReadOp>() ? phaseOfGather(value, user) : Phase::Forward;
    Value &reshard = reshards[{value, to, static_cast<unsigned>(phase)}];
    if (reshard)
      return reshard;
    // Terms are reduced at once, which frees them; all else waits for its first user.
    OpBuilder b(user);
    if (isa<PendingAttr>(from))
      b.setInsertionPointAfterValue(value);
    Location location = isa<PendingAttr>(from) ? value.getLoc() : user->getLoc();
    return reshard = ReshardOp::create(b, location, value.getType(), value, from, to);
  }

  const PlacementSolver &solver;
  int64_t ranks;
  DenseSet<Value> neededWhole;
  DenseMap<std::tuple<Value, Placement, unsigned>, Value> reshards;
};

struct PropagatePlacements : impl::PropagatePlacementsBase<PropagatePlacements> {
  using PropagatePlacementsBase::PropagatePlacementsBase;

  void runOnOperation() override {
    if (ranks < 1 || zero < 0 || zero > 3) {
      getOperation().emitError("needs at least one rank, and a ZeRO stage from 0 to 3");
      return signalPassFailure();
    }
    auto axis = AxisAttr::get(&getContext(), "data", ranks);
    appendAxis(getOperation(), axis);
    if (ranks == 1)
      return;
    for (StateOp state : getOperation().getOps<StateOp>())
      if (zero >= (state.getRole() == Role::Optimizer ? 1 : 3) &&
          (state.getRole() == Role::Optimizer || state.getRole() == Role::Parameter))
        setPlacement(state, splitForState(cast<RankedTensorType>(state.getType()), axis));
    SymbolTable states(getOperation());
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      place(program, axis, states);
  }

  void place(ProgramOp program, AxisAttr axis, const SymbolTable &states) {
    Block &code = *program.getBody();
    // With the writes last, what they must gather comes after the whole update.
    for (WriteOp write : llvm::to_vector(program.getOps<WriteOp>()))
      write->moveBefore(&code, code.end());
    copyPerUse(code);
    PlacementSolver solver(code, axis);
    bool isInit = program.getName() == ProgramOp::kInit;
    auto setsState = [&](Operation *op) {
      return isInit || phaseOf(op->getLoc()) == Phase::Update;
    };
    auto runsModel = [&](Operation *op) { return !setsState(op); };

    // The batch decides the model's ops first, so that split parameters are gathered for them
    // rather than activations moved.
    if (program.getBatchSize() > 1)
      for (InputOp input : program.getOps<InputOp>())
        solver.fix(input, {.result = SplitAttr::of(axis, {.size = program.getBatchSize()})});
    solver.spreadSplits(runsModel);
    solver.deferSums(runsModel);

    for (ReadOp read : program.getOps<ReadOp>())
      solver.fix(read, {.result = placementOf(states.lookup(read.getState()))});
    // From stage 1 each rank updates its own part of a parameter, even one that it keeps whole.
    SmallVector<WriteOp> gathered;
    for (WriteOp write : program.getOps<WriteOp>()) {
      auto state = states.lookup<StateOp>(write.getState());
      Placement placement = placementOf(state);
      if (!isInit && state.getTrainable() && (zero == 1 || zero == 2)) {
        placement = splitForState(write.getValue().getType(), axis);
        gathered.push_back(write);
      }
      solver.fix(write, {.operands = {placement}});
    }
    solver.spreadSplits(setsState);
    solver.deferSums(setsState);
    for (WriteOp write : gathered)
      solver.reopen(write);

    ReshardInserter(solver, ranks).run(code);
    if (program.getName() == ProgramOp::kTrain && program.getBatchSize() < ranks)
      emitWarning(program.getLoc()) << "a batch of " << program.getBatchSize() << " leaves some of "
                                    << ranks.getValue() << " ranks without rows of their own";
  }
};

} // namespace
} // namespace dtc
