#include "compiler/analysis/aliases.h"
#include "compiler/schedule/offload/steps.h"
#include "compiler/schedule/passes.h"
#include "dialects/graph/copies.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_OFFLOAD
#include "compiler/schedule/passes.h.inc"

namespace offload {

using namespace graph;
using namespace transfer;

int64_t Places::take(Type tensor) {
  auto bytes = llvm::alignTo(specOf(tensor).bytes(), plan::PlanDialect::kAlignment);
  return std::exchange(end, end + static_cast<int64_t>(bytes));
}

SmallVector<OpOperand *> usesOf(Value root) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : root.getUses()) {
    if (isAlias(use.getOwner()))
      uses.append(usesOf(use.getOwner()->getResult(0)));
    else
      uses.push_back(&use);
  }
  return uses;
}

void stashOver(Value value, int64_t place, Value old, Origin origin) {
  Value root = rootOf(value);
  Operation *last = root.getDefiningOp();
  auto follow = [&](Operation *op) {
    if (!isHandOver(op) && last->isBeforeInBlock(op))
      last = op;
  };
  if (old) {
    follow(old.getDefiningOp());
    for (OpOperand *use : usesOf(old))
      follow(use->getOwner());
  }
  // No stash may come between the fetches that stand for the values on entry.
  while (isa_and_present<FetchOp>(last->getNextNode()))
    last = last->getNextNode();
  Builder b(origin, last->getBlock(), std::next(last->getIterator()));
  StashOp::create(b, root, place);
}

void removeNeedlessTransfers(Block &code) {
  // The fetches whose places have not been written since.
  DenseMap<int64_t, SmallVector<Value, 1>> current;
  for (Operation &op : llvm::make_early_inc_range(code)) {
    if (auto fetch = dyn_cast<FetchOp>(op))
      current[fetch.getOffset()].push_back(fetch);
    auto own = dyn_cast<StashOp>(op);
    if (own && llvm::is_contained(current[own.getOffset()], rootOf(own.getValue())))
      own.erase();
    else
      op.walk([&](StashOp stash) { current.erase(stash.getOffset()); });
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
    if ((isAlias(&op) || isa<FetchOp>(op)) && op.use_empty())
      op.erase();
}

namespace {

using StatePlaces = DenseMap<Attribute, int64_t>;

/// Each offloaded state is fetched once, at the program's start, and stashed at most once.
void replaceReadsAndWrites(ProgramOp program, const StatePlaces &states) {
  DenseMap<Attribute, Value> oldValues;
  for (ReadOp read : llvm::to_vector(program.getOps<ReadOp>())) {
    Attribute name = read.getStateAttr().getAttr();
    if (!states.contains(name))
      continue;
    auto b = Builder::atBlockBegin(originOf(read), program.getBody());
    Value &old = oldValues[name];
    if (!old)
      old = FetchOp::create(b, read.getType(), states.at(name));
    read.replaceAllUsesWith(old);
    read.erase();
  }
  for (WriteOp write : llvm::to_vector(program.getOps<WriteOp>())) {
    Attribute name = write.getStateAttr().getAttr();
    if (!states.contains(name))
      continue;
    stashOver(write.getValue(), states.at(name), oldValues.lookup(name),
              originOf(rootOf(write.getValue())));
    write.erase();
  }
}

struct Offload : impl::OffloadBase<Offload> {
  using OffloadBase::OffloadBase;

  void runOnOperation() override {
    if (!optimizer && !parameters && !activations)
      return markAllAnalysesPreserved();
    ModuleOp module = getOperation();
    mlir::Builder b(module);
    const DenseSet<StringAttr> masters = mastersIn(module);
    Places lasting;
    StatePlaces states;
    for (StateOp state : module.getOps<StateOp>()) {
      if (!isChosen(state, masters.contains(state.getSymNameAttr())))
        continue;
      int64_t place = states[state.getSymNameAttr()] = lasting.take(state.getType());
      state->setAttr(plan::PlanDialect::kOffloaded, b.getUnitAttr());
      state->setAttr(plan::PlanDialect::kOffset, b.getI64IntegerAttr(place));
    }

    int64_t bytes = 0;
    for (ProgramOp program : module.getOps<ProgramOp>()) {
      Spills spills;
      if (program.getKind() == ProgramKind::Train)
        spills = {activations, /*gradients=*/optimizer || parameters, /*accumulators=*/parameters};
      if (spills.gradients)
        updateEarly(*program.getBody());
      replaceReadsAndWrites(program, states);
      // The programs share what lies past the state.
      Places places = lasting;
      offloadBlock(*program.getBody(), spills, places);
      bytes = std::max(bytes, places.end);
    }
    module->setAttr(plan::PlanDialect::kOffloadedBytes, b.getI64IntegerAttr(bytes));
  }

  /// Counters and other scalars stay: they are needed everywhere, and take no room.
  bool isChosen(StateOp state, bool isMaster) const {
    if (specOf(state.getType()).elements() <= 1)
      return false;
    // Only the update reads a master weight, as it does the optimizer's state.
    if (optimizer && (state.getRole() == Role::Optimizer || isMaster))
      return true;
    return parameters && (state.getRole() == Role::Parameter || state.getRole() == Role::Copy);
  }

  void offloadBlock(Block &code, Spills spills, Places &places) const {
    removeNeedlessTransfers(code);
    enterRegions(code, spills, places);
    evict(code, spills, places, pieceBytes);
    enterRegions(code);
    for (Control control : code.getOps<Control>())
      offloadBlock(bodyOf(control), spills, places);
    streamLargeCalls(code, pieceBytes);
  }
};

} // namespace
} // namespace offload
} // namespace dtc
