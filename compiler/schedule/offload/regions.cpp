// An input of a loop or a conditional is in the arena for as long as that runs. One that lies in
// offload memory is better swapped in inside: only if it is needed, and only while it is.
#include "compiler/analysis/aliases.h"
#include "compiler/schedule/offload/steps.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using namespace graph;
using namespace transfer;

/// The place of each input that the region is to swap in for itself.
using Entering = SmallVector<std::optional<int64_t>>;

/// Returns the swap-in that stands for each entering input, if the body uses that.
SmallVector<Value> swapInInside(Control control, const Entering &entering) {
  SmallVector<int64_t> numbers;
  int64_t kept = 0;
  for (const std::optional<int64_t> &place : entering)
    numbers.push_back(place ? -1 : kept++);
  SmallVector<Value> swapIns(entering.size());
  for (ArgumentOp argument : llvm::to_vector(bodyOf(control).getOps<ArgumentOp>())) {
    int64_t index = argument.getIndex();
    const std::optional<int64_t> &place = entering[index];
    if (!place) {
      argument.setIndex(numbers[index]);
      continue;
    }
    auto b = Builder::atBlockBegin(originOf(argument), argument->getBlock());
    if (!swapIns[index])
      swapIns[index] = SwapInOp::create(b, argument.getType(), *place);
    argument.replaceAllUsesWith(swapIns[index]);
    argument.erase();
  }
  return swapIns;
}

/// Replaces `control` with one that lacks the entering inputs, and the results that carry them.
Operation *moveInside(Control control, const Entering &entering) {
  SmallVector<Value> swapIns = swapInInside(control, entering);
  YieldOp yield = yieldOf(control);
  llvm::BitVector inputs(control->getNumOperands()), results(control->getNumResults());
  for (auto [index, place] : llvm::enumerate(entering)) {
    inputs[index] = place.has_value();
    if (!place || static_cast<int64_t>(index) >= control.getCarried())
      continue;
    results.set(index);
    Value next = yield.getOperand(index);
    swapOutOver(next, *place, swapIns[index], originOf(rootOf(next)));
  }
  yield->eraseOperands(results);
  control->eraseOperands(inputs);

  Builder b(originOf(control), control);
  OperationState state(control.getLoc(), control->getName(), control->getOperands(),
                       yield.getOperandTypes(), control->getAttrs());
  state.addRegion()->takeBody(control->getRegion(0));
  Operation *narrowed = b.create(state);
  narrowed->setAttr("carried", b.getIntegerAttr(b.getIntegerType(64, /*isSigned=*/true),
                                                control.getCarried() - results.count()));
  unsigned kept = 0;
  for (auto [index, result] : llvm::enumerate(control->getResults())) {
    if (results[index])
      result.replaceAllUsesWith(SwapInOp::create(b, result.getType(), entering[index].value_or(0)));
    else
      result.replaceAllUsesWith(narrowed->getResult(kept++));
  }
  control.erase();
  return narrowed;
}

SwapInOp swapInOf(Value value) { return rootOf(value).getDefiningOp<SwapInOp>(); }

/// Whether the swap-in's place still holds its value after the ops that last wrote each place.
bool isCurrent(SwapInOp swapIn, const DenseMap<int64_t, Operation *> &written) {
  Operation *last = written.lookup(swapIn.getOffset());
  return !last || last->isBeforeInBlock(swapIn);
}

/// `placeOfCarried` gives the place in which the region is to replace an input, if any.
void enterEach(Block &code, function_ref<std::optional<int64_t>(OpOperand &)> placeOfCarried) {
  DenseMap<int64_t, Operation *> written;
  for (Operation *op = code.empty() ? nullptr : &code.front(); op; op = op->getNextNode()) {
    auto loop = dyn_cast<LoopOp>(op);
    const bool isResident = isa<ScanOp>(op) || (loop && loop.getResident());
    if (auto control = dyn_cast<Control>(op); control && !isResident) {
      Entering entering(control.getInputs().size());
      for (auto [index, place] : llvm::enumerate(entering)) {
        OpOperand &input = control->getOpOperand(index);
        SwapInOp swapIn = swapInOf(input.get());
        if (swapIn && !isCurrent(swapIn, written))
          continue;
        if (static_cast<int64_t>(index) < control.getCarried())
          place = placeOfCarried(input);
        else if (swapIn)
          place = swapIn.getOffset();
      }
      if (llvm::any_of(entering, [](const auto &place) { return place.has_value(); }))
        op = moveInside(control, entering);
    }
    op->walk([&](SwapOutOp swapOut) { written[swapOut.getOffset()] = op; });
  }
  removeNeedlessTransfers(code);
}

} // namespace

void enterRegions(Block &code, Spills spills, Places &places) {
  DenseMap<int64_t, Operation *> swapOuts;
  for (SwapOutOp swapOut : code.getOps<SwapOutOp>())
    swapOuts[swapOut.getOffset()] = swapOut;

  enterEach(code, [&](OpOperand &input) -> std::optional<int64_t> {
    Operation *control = input.getOwner();
    Value value = input.get();
    if (SwapInOp swapIn = swapInOf(value)) {
      // The region may write the place if nothing needs the old value and a new one is to come.
      Operation *swapOut = swapOuts.lookup(swapIn.getOffset());
      bool isLastUse = llvm::all_of(usesOf(swapIn), [&](OpOperand *use) {
        return use == &input || use->getOwner()->isBeforeInBlock(control);
      });
      if (isLastUse && swapOut && control->isBeforeInBlock(swapOut))
        return swapIn.getOffset();
      return std::nullopt;
    }
    if (!spills.accumulators || !isa<LoopOp>(control) || !isTemporary(value) ||
        typeOf(value).getNumElements() <= 1)
      return std::nullopt;
    int64_t place = places.take(value.getType());
    swapOutOver(value, place, /*old=*/{}, originOf(control));
    return place;
  });
}

void enterRegions(Block &code) {
  enterEach(code, [](OpOperand &) { return std::nullopt; });
}

} // namespace dtc::offload
