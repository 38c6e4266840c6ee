// Offloading first turns each read of an offloaded state into a swap-in at the program's start, and
// each write into a swap-out. That is correct, but saves no memory. The steps in steps.h then move
// the swap-ins to their uses, and evict other values between uses that are far apart. With a weight
// w and an activation a:
//
//     w = swap_in        w = swap_in
//     a = forward(w)     a = forward(w)
//                        swap_out a
//     ...           =>   ...                  Neither w nor a is in the arena here.
//                        w = swap_in
//                        a = swap_in
//     backward(w, a)     backward(w, a)
//
// The weight needs no swap-out, since offload memory still holds it. The overlap pass later starts
// the swap-ins early.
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

namespace {

using StatePlaces = DenseMap<Attribute, int64_t>;

/// Each offloaded state is swapped in once, at the program's start, and swapped out at most once.
void replaceReadsAndWrites(ProgramOp program, const StatePlaces &states) {
  DenseMap<Attribute, Value> oldValues;
  for (ReadOp read : llvm::to_vector(program.getOps<ReadOp>())) {
    Attribute name = read.getStateAttr().getAttr();
    if (!states.contains(name))
      continue;
    auto b = Builder::atBlockBegin(originOf(read), program.getBody());
    Value &old = oldValues[name];
    if (!old)
      old = SwapInOp::create(b, read.getType(), states.at(name));
    read.replaceAllUsesWith(old);
    read.erase();
  }
  for (WriteOp write : llvm::to_vector(program.getOps<WriteOp>())) {
    Attribute name = write.getStateAttr().getAttr();
    if (!states.contains(name))
      continue;
    swapOutOver(write.getValue(), states.at(name), oldValues.lookup(name),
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
    // One step of a scan is too short for a transfer to pay.
    for (Control control : code.getOps<Control>())
      if (!isa<ScanOp>(*control))
        offloadBlock(bodyOf(control), spills, places);
    streamLargeCalls(code, pieceBytes);
  }
};

} // namespace
} // namespace offload
} // namespace dtc
