// An input of a loop or a conditional is in the arena for as long as that runs. One that lies in
// offload memory is better fetched inside: only if it is needed, and only while it is.
#include "compiler/analysis/aliases.h"
#include "compiler/schedule/offload/steps.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using namespace graph;
using namespace transfer;

/// The place of each input that the region is to fetch for itself.
using Entering = SmallVector<std::optional<int64_t>>;

/// Returns the fetch that stands for each entering input, if the body uses that.
SmallVector<Value> fetchInside(Control control, const Entering &entering) {
  SmallVector<int64_t> numbers;
  int64_t kept = 0;
  for (const std::optional<int64_t> &place : entering)
    numbers.push_back(place ? -1 : kept++);
  SmallVector<Value> fetches(entering.size());
  for (ArgumentOp argument : llvm::to_vector(bodyOf(control).getOps<ArgumentOp>())) {
    int64_t index = argument.getIndex();
    const std::optional<int64_t> &place = entering[index];
    if (!place) {
      argument.setIndex(numbers[index]);
      continue;
    }
    auto b = Builder::atBlockBegin(originOf(argument), argument->getBlock());
    if (!fetches[index])
      fetches[index] = FetchOp::create(b, argument.getType(), *place);
    argument.replaceAllUsesWith(fetches[index]);
    argument.erase();
  }
  return fetches;
}

/// Replaces `control` with one that lacks the entering inputs, and the results that carry them.
Operation *moveInside(Control control, const Entering &entering) {
  SmallVector<Value> fetches = fetchInside(control, entering);
  YieldOp yield = yieldOf(control);
  llvm::BitVector inputs(control->getNumOperands()), results(control->getNumResults());
  for (auto [index, place] : llvm::enumerate(entering)) {
    inputs[index] = place.has_value();
    if (!place || static_cast<int64_t>(index) >= control.getCarried())
      continue;
    results.set(index);
    Value next = yield.getOperand(index);
    stashOver(next, *place, fetches[index], originOf(rootOf(next)));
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
      result.replaceAllUsesWith(FetchOp::create(b, result.getType(), entering[index].value_or(0)));
    else
      result.replaceAllUsesWith(narrowed->getResult(kept++));
  }
  control.erase();
  return narrowed;
}

FetchOp fetchOf(Value value) { return rootOf(value).getDefiningOp<FetchOp>(); }

/// Whether the fetch's place still holds its value after the ops that last wrote each place.
bool isCurrent(FetchOp fetch, const DenseMap<int64_t, Operation *> &written) {
  Operation *last = written.lookup(fetch.getOffset());
  return !last || last->isBeforeInBlock(fetch);
}

/// `placeOfCarried` gives the place in which the region is to replace an input, if any.
void enterEach(Block &code, function_ref<std::optional<int64_t>(OpOperand &)> placeOfCarried) {
  DenseMap<int64_t, Operation *> written;
  for (Operation *op = code.empty() ? nullptr : &code.front(); op; op = op->getNextNode()) {
    auto loop = dyn_cast<LoopOp>(op);
    if (auto control = dyn_cast<Control>(op); control && !(loop && loop.getResident())) {
      Entering entering(control.getInputs().size());
      for (auto [index, place] : llvm::enumerate(entering)) {
        OpOperand &input = control->getOpOperand(index);
        FetchOp fetch = fetchOf(input.get());
        if (fetch && !isCurrent(fetch, written))
          continue;
        if (static_cast<int64_t>(index) < control.getCarried())
          place = placeOfCarried(input);
        else if (fetch)
          place = fetch.getOffset();
      }
      if (llvm::any_of(entering, [](const auto &place) { return place.has_value(); }))
        op = moveInside(control, entering);
    }
    op->walk([&](StashOp stash) { written[stash.getOffset()] = op; });
  }
  removeNeedlessTransfers(code);
}

} // namespace

void enterRegions(Block &code, Spills spills, Places &places) {
  DenseMap<int64_t, Operation *> stashes;
  for (StashOp stash : code.getOps<StashOp>())
    stashes[stash.getOffset()] = stash;

  enterEach(code, [&](OpOperand &input) -> std::optional<int64_t> {
    Operation *control = input.getOwner();
    Value value = input.get();
    if (FetchOp fetch = fetchOf(value)) {
      // The region may write the place if nothing needs the old value and a new one is to come.
      Operation *stash = stashes.lookup(fetch.getOffset());
      bool isLastUse = llvm::all_of(usesOf(fetch), [&](OpOperand *use) {
        return use == &input || use->getOwner()->isBeforeInBlock(control);
      });
      if (isLastUse && stash && control->isBeforeInBlock(stash))
        return fetch.getOffset();
      return std::nullopt;
    }
    if (!spills.accumulators || !isa<LoopOp>(control) || !isTemporary(value) ||
        typeOf(value).getNumElements() <= 1)
      return std::nullopt;
    int64_t place = places.take(value.getType());
    stashOver(value, place, /*old=*/{}, originOf(control));
    return place;
  });
}

void enterRegions(Block &code) {
  enterEach(code, [](OpOperand &) { return std::nullopt; });
}

} // namespace dtc::offload
