// A *gap* is the time between two uses of a value. At first the value is evicted during every gap,
// which gives the lowest peak. It then stays in the arena for those short gaps that fit under that
// peak, since their transfers would gain nothing.
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/liveness.h"
#include "compiler/schedule/offload/steps.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::offload {
namespace {

using namespace graph;
using namespace transfer;

/// The value is not needed during the steps between `from` and `to`.
struct Gap {
  size_t from, to;
  /// If evicted, it is whole in the arena again from this step: `to`, unless that takes it in
  /// pieces.
  size_t back;
  bool isEvicted = true;
};

struct Candidate {
  Value value;
  std::vector<Gap> gaps;
};

class Evictor {
public:
  Evictor(Block &code, Spills spills, int64_t pieceBytes)
      : liveness(code, symbols), spills(spills), pieceBytes(pieceBytes) {
    for (auto [time, step] : llvm::enumerate(liveness.steps)) {
      if (!step.op)
        continue;
      times[step.op] = time;
      step.op->walk([&](SwapOutOp swapOut) { swapOuts[swapOut.getOffset()].push_back(time); });
      step.op->walk([&](Operation *op) { work += isa<kernel::CallOp>(op) ? 1 : 0; });
      workThrough[time] = work;
    }
    for (const BufferLiveness::Step &step : liveness.steps)
      if (step.op)
        for (Value result : step.op->getResults())
          addCandidate(result);
  }

  void run(Places &places) {
    keepShortGaps();
    for (const Candidate &candidate : candidates)
      rewrite(candidate, places);
  }

private:
  size_t timeOf(Operation *op) const { return times.lookup_or(op, liveness.steps.size() - 1); }

  /// Ascending, from the value's definition.
  std::vector<size_t> timesOfUses(Value value) const {
    std::vector<size_t> all = {timeOf(value.getDefiningOp())};
    for (OpOperand *operand : usesOf(value))
      all.push_back(timeOf(operand->getOwner()));
    llvm::sort(all);
    // A value that is needed after its place is written again must be swapped in before that.
    if (auto swapIn = value.getDefiningOp<SwapInOp>()) {
      const std::vector<size_t> writes = swapOuts.lookup(swapIn.getOffset());
      auto next = llvm::upper_bound(writes, all.front());
      if (next != writes.end() && *next <= all.back()) {
        all.erase(llvm::lower_bound(all, *next), all.end());
        all.push_back(*next);
      }
    }
    return all;
  }

  bool maySpill(Value value, size_t until) const {
    // Below this, a transfer costs more than the memory is worth.
    constexpr int64_t kLeastBytes = 256;
    if (bytesOf(value) < kLeastBytes)
      return false;
    Phase phase = phaseOf(value);
    if (phase == Phase::Forward)
      return spills.activations;
    return spills.gradients && phaseOf(liveness.steps[until].op) == Phase::Update;
  }

  /// The step after a call that may be made in pieces and its swap-outs; for any other, itself.
  size_t endOfPieces(size_t time) {
    if (!isStreamable(liveness.steps[time].op, pieceBytes, symbols))
      return time;
    while (isa_and_present<SwapOutOp>(liveness.steps[time + 1].op))
      ++time;
    return time + 1;
  }

  void addCandidate(Value value) {
    std::vector<size_t> uses = timesOfUses(value);
    bool isSwappedIn = value.getDefiningOp<SwapInOp>();
    if (!isSwappedIn && uses.back() == liveness.steps.size() - 1)
      return;
    Candidate candidate{value};
    for (auto [from, to] : llvm::zip(uses, llvm::drop_begin(uses)))
      if (to > from + 1 &&
          (isSwappedIn || (workThrough[to - 1] > workThrough[from] && maySpill(value, to))))
        candidate.gaps.push_back(
            {from, to, isSwappedIn && to == uses.back() ? endOfPieces(to) : to});
    if (!candidate.gaps.empty())
      candidates.push_back(std::move(candidate));
  }

  void keepShortGaps() {
    // A long gap is worth its transfers in any case: its room goes to overlap.
    const int64_t longWork = std::max<int64_t>(work / 16, 8);
    std::vector<int64_t> live = liveness.liveBytes, changes(live.size());
    std::vector<std::tuple<int64_t, int64_t, Gap *>> shortGaps;
    for (auto &[value, gaps] : candidates) {
      for (Gap &gap : gaps) {
        changes[gap.from + 1] -= bytesOf(value);
        changes[gap.back] += bytesOf(value);
        int64_t length = workThrough[gap.to - 1] - workThrough[gap.from];
        bool isBeforeFirstUse = isa<SwapInOp>(liveness.steps[gap.from].op);
        if (length < longWork && !isBeforeFirstUse)
          shortGaps.emplace_back(length, bytesOf(value), &gap);
      }
    }
    int64_t change = 0;
    for (auto [bytes, own] : llvm::zip_equal(live, changes))
      bytes += change += own;

    const int64_t peak = *llvm::max_element(live);
    // From here on, the room that is left.
    for (int64_t &bytes : live)
      bytes = roomBelow(peak, bytes) - bytes;
    llvm::stable_sort(shortGaps, llvm::less_first());
    for (auto [length, bytes, gap] : shortGaps) {
      MutableArrayRef<int64_t> during(&live[gap->from + 1], &live[gap->back]);
      gap->isEvicted = *llvm::min_element(during) < bytes;
      if (!gap->isEvicted)
        for (int64_t &room : during)
          room -= bytes;
    }
  }

  void rewrite(const Candidate &candidate, Places &places) const {
    Value value = candidate.value;
    auto evicted = llvm::filter_to_vector(candidate.gaps, [](Gap gap) { return gap.isEvicted; });
    if (evicted.empty())
      return;
    SmallVector<OpOperand *> uses = usesOf(value);
    auto original = value.getDefiningOp<SwapInOp>();
    int64_t place = original ? original.getOffset() : places.take(value.getType());
    if (!original)
      swapOutOver(value, place, /*old=*/{}, originOf(value));

    SmallVector<Value> swapIns;
    for (Gap gap : evicted) {
      Operation *user = liveness.steps[gap.to].op;
      Builder b(user ? originOf(user) : originOf(value),
                user ? user : firstSinkOf(value.getParentBlock()));
      swapIns.push_back(SwapInOp::create(b, value.getType(), place));
    }
    for (OpOperand *operand : uses) {
      Operation *user = operand->getOwner();
      size_t passed =
          llvm::partition_point(evicted, [&](Gap gap) { return gap.to <= timeOf(user); }) -
          evicted.begin();
      if (passed == 0)
        continue;
      Builder b(originOf(user), user);
      Type type = operand->get().getType();
      Value swappedIn = swapIns[passed - 1];
      operand->set(type == value.getType() ? swappedIn : ReshapeOp::create(b, type, swappedIn));
    }
  }

  static Operation *firstSinkOf(Block *code) {
    return *llvm::find_if(llvm::make_pointer_range(*code), isHandOver);
  }

  SymbolTableCollection symbols;
  BufferLiveness liveness;
  Spills spills;
  int64_t pieceBytes;
  DenseMap<Operation *, size_t> times;
  /// When each place is written, in ascending order.
  DenseMap<int64_t, std::vector<size_t>> swapOuts;
  /// Counts of calls, with those inside regions: of the block, and through each step.
  int64_t work = 0;
  std::vector<int64_t> workThrough = std::vector<int64_t>(liveness.steps.size());
  std::vector<Candidate> candidates;
};

} // namespace

void evict(Block &code, Spills spills, Places &places, int64_t pieceBytes) {
  Evictor(code, spills, pieceBytes).run(places);
  removeNeedlessTransfers(code);
}

} // namespace dtc::offload
