// A transfer overlaps the work between its start and its *end*, which is the first op that needs
// its result or reuses its source. This pass moves the starts and the ends apart, as far as memory
// allows:
//
//     before:   gather w1, layer 1, gather w2, layer 2, gather w3, layer 3
//     after:    gather w1, gather w2, layer 1, gather w3, layer 2, layer 3
//
// It works in sweeps over a block's steps, where the end of a transfer is a step too. A sweep keeps
// a queue of the steps that it delays, and lets later steps overtake the queue. The invariant is
// that emptying the queue stays within the memory limit. Live ranges and dependencies are the same
// when time runs backward, so a sweep over the reversed order makes the delayed steps start early.
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/liveness.h"
#include "compiler/schedule/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "dialects/transfer/transfer.h"

#include <deque>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_OVERLAP
#include "compiler/schedule/passes.h.inc"

namespace {

struct Step {
  /// These three are those of the step in the liveness analysis.
  Operation *op;
  ArrayRef<int> touched, writes;
  /// Whether all streams meet there.
  bool isFence;
  /// Whether it stands for the end of `op`, a transfer.
  bool isEnd = false;
  /// Whether it reads only state and the results of other such steps.
  bool isFromState = false;
  /// Whether only the end of the block needs its results.
  bool isFinal = false;
  /// The most bytes that may be live while it overtakes other steps.
  int64_t room = 0;

  bool isUpdate() const { return graph::phaseOf(op) == graph::Phase::Update; }
  bool isGather() const {
    auto collective = dyn_cast<dist::CollectiveOp>(op);
    return collective && collective.getKind() == dist::CollectiveKind::AllGather;
  }
};

using Order = std::vector<const Step *>;

struct Policy {
  /// Which steps to delay. There is one for each transfer.
  bool (*delays)(const Step &);
  /// Which steps may join the queue if they depend on a step in it. Any other makes that step run.
  bool (*mayDelay)(const Step &) = [](const Step &) { return false; };
};

/// The bytes that are live as steps run, in any order and in either direction.
class MemoryMeter {
public:
  MemoryMeter(const Order &order, ArrayRef<int64_t> bytes) : bytes(bytes), touches(bytes.size()) {
    for (const Step *step : order)
      for (int buffer : step->touched)
        ++touches[buffer].all;
  }

  /// Returns the bytes that are live during the step.
  int64_t run(const Step &step) {
    int64_t freed = 0;
    for (int buffer : step.touched) {
      auto &[all, done] = touches[buffer];
      live += done == 0 ? bytes[buffer] : 0;
      freed += ++done == all ? bytes[buffer] : 0;
    }
    return std::exchange(live, live - freed);
  }

  void undo(const Step &step) {
    for (int buffer : step.touched) {
      auto &[all, done] = touches[buffer];
      live += done == all ? bytes[buffer] : 0;
      live -= --done == 0 ? bytes[buffer] : 0;
    }
  }

private:
  struct Touches {
    int all = 0, done = 0;
  };

  ArrayRef<int64_t> bytes;
  std::vector<Touches> touches;
  int64_t live = 0;
};

class Sweep {
public:
  Sweep(const Order &order, ArrayRef<int64_t> bytes, int64_t limit, Policy policy)
      : meter(order, bytes), limit(limit), policy(policy), lastAccesses(bytes.size()) {
    // Spare memory is worth spending only on enough transfers to keep their stream busy.
    constexpr int64_t kShareInFlight = 16;
    int64_t total = 0;
    for (const Step *step : order) {
      total += weightOf(*step);
      window = std::max(window, weightOf(*step));
    }
    window = std::max(window, total / kShareInFlight);
    for (const Step *step : order)
      visit(*step);
  }

  Order result;

private:
  /// Keeps the sweep's time linear.
  static constexpr size_t kLongestQueue = 256;

  int64_t weightOf(const Step &step) const {
    return !step.isFence && policy.delays(step) ? transferredBytes(step.op) : 0;
  }

  /// The length of the queue up to the last step in it that must run before this one.
  size_t countPredecessors(const Step &step) const {
    if (step.isFence)
      return queue.size();
    size_t last = released;
    for (int buffer : step.touched)
      last = std::max(last, lastAccesses[buffer].write);
    for (int buffer : step.writes)
      last = std::max(last, lastAccesses[buffer].touch);
    return last - released;
  }

  void enqueue(const Step &step) {
    queue.push_back(&step);
    inFlight += weightOf(step);
    for (int buffer : step.touched)
      lastAccesses[buffer].touch = released + queue.size();
    for (int buffer : step.writes)
      lastAccesses[buffer].write = released + queue.size();
  }

  void visit(const Step &step) {
    size_t mustPrecede = countPredecessors(step);
    // A swap-in counts as dependent, so that it stays with the delayed update that needs it.
    bool isTied = mustPrecede > 0 || (!queue.empty() && isa<transfer::SwapInOp>(step.op));
    if (!step.isFence && (policy.delays(step) || (isTied && policy.mayDelay(step)))) {
      enqueue(step);
      while (inFlight > window || queue.size() > kLongestQueue)
        release();
      return;
    }
    for (; mustPrecede > 0; --mustPrecede)
      release();
    while (!queue.empty() && !mayOvertake(step))
      release();
    place(step);
  }

  bool mayOvertake(const Step &step) {
    const int64_t own = meter.run(step);
    int64_t peak = 0;
    for (const Step *queued : queue)
      peak = std::max(peak, meter.run(*queued));
    for (const Step *queued : queue)
      meter.undo(*queued);
    meter.undo(step);
    return own <= step.room && peak <= limit;
  }

  void release() {
    inFlight -= weightOf(*queue.front());
    place(*queue.front());
    queue.pop_front();
    ++released;
  }

  void place(const Step &step) {
    meter.run(step);
    result.push_back(&step);
  }

  MemoryMeter meter;
  int64_t limit;
  Policy policy;
  std::deque<const Step *> queue;
  /// How many steps have left the queue.
  size_t released = 0;
  /// For each buffer, how many steps had joined the queue with the last that touched or wrote it.
  struct LastAccess {
    size_t touch = 0, write = 0;
  };
  std::vector<LastAccess> lastAccesses;
  /// The bytes of the queue's transfers, and their bound.
  int64_t inFlight = 0, window = 0;
};

class BlockOverlap {
public:
  BlockOverlap(const BufferLiveness &liveness, int64_t extraBytes)
      : code(liveness.code), liveness(liveness), limit(liveness.peakBytes() + extraBytes) {
    describeSteps(extraBytes);
    order.assign(llvm::pointer_iterator(steps.begin()), llvm::pointer_iterator(steps.end()));
  }

  /// There are two rounds, so that no kind of transfer takes all the room before the others have
  /// some.
  void run() {
    spreadTransfers();
    spreadTransfers();
    rewrite();
  }

private:
  void spreadTransfers() {
    // Ends move first, since an update that is put off takes its swap-ins along.
    putOff({[](const Step &s) { return s.isEnd && isa<dist::CollectiveOp>(s.op) && !s.isGather(); },
            [](const Step &s) { return s.isUpdate() || s.isFinal; }});
    bringForward({[](const Step &s) { return !s.isEnd && s.isFromState && s.isGather(); },
                  [](const Step &s) { return s.isFromState; }});
    bringForward({[](const Step &s) { return isa<transfer::SwapInOp>(s.op); }});
    putOff({[](const Step &s) { return s.isEnd && isa<transfer::SwapOutOp>(s.op); }});
  }

  void describeSteps(int64_t extraBytes) {
    std::vector<bool> isFromState(liveness.bytes.size());
    for (int buffer : liveness.steps.front().writes())
      isFromState[buffer] = liveness.bytes[buffer] == 0;
    for (auto [known, live] : llvm::zip_equal(liveness.steps, liveness.liveBytes)) {
      Step step{known.op, known.touched, known.writes(),
                /*isFence=*/!known.op || isa<graph::IfOp, graph::LoopOp>(known.op)};
      step.room = extraBytes + roomBelow(limit - extraBytes, live);
      if (step.op) {
        step.isFromState = llvm::all_of(step.op->getOperands(), [&](Value operand) -> bool {
          return isFromState[bufferOf(operand)];
        });
        for (int buffer : step.writes)
          isFromState[buffer] = step.isFromState;
        step.isFinal = llvm::all_of(step.op->getUsers(), [](Operation *user) {
          return isHandOver(user) || isa<transfer::SwapOutOp>(user);
        });
      }
      steps.push_back(step);
      step.isEnd = true;
      if (isa_and_present<dist::CollectiveOp, transfer::SwapOutOp>(step.op))
        steps.push_back(step);
    }
  }

  int bufferOf(Value value) const { return liveness.buffers.at(rootOf(value)); }

  void putOff(Policy policy) {
    if (llvm::any_of(order,
                     [&](const Step *step) { return !step->isFence && policy.delays(*step); }))
      order = Sweep(order, liveness.bytes, limit, policy).result;
  }

  void bringForward(Policy policy) {
    std::ranges::reverse(order);
    putOff(policy);
    std::ranges::reverse(order);
  }

  void rewrite() {
    std::vector<const Step *> lastTouches(liveness.bytes.size());
    for (const Step *step : order)
      for (int buffer : step->touched)
        lastTouches[buffer] = step;
    auto sinks = llvm::filter_to_vector(llvm::make_pointer_range(code), isHandOver);
    auto sources = llvm::filter_to_vector(llvm::make_pointer_range(code), isPreset);
    for (Operation *source : llvm::reverse(sources))
      source->moveBefore(&code, code.begin());
    for (Operation &op : code)
      if (isAlias(&op))
        unplacedAliases.insert(&op);

    for (const Step *step : order) {
      if (step->op && !step->isEnd)
        append(step->op);
      if (!step->isEnd || step->op == &code.back())
        continue;
      auto held = llvm::filter_to_vector(step->op->getOperands(), [&](Value source) {
        int buffer = bufferOf(source);
        return liveness.bytes[buffer] > 0 && lastTouches[buffer] == step &&
               !llvm::is_contained(step->writes, buffer);
      });
      auto b = graph::Builder::atBlockEnd(graph::originOf(step->op), &code);
      if (!held.empty())
        transfer::HoldOp::create(b, held);
    }
    for (Operation *sink : sinks)
      append(sink);
    for (Operation *unused : unplacedAliases)
      unused->dropAllReferences();
    for (Operation *unused : unplacedAliases)
      unused->erase();
  }

  void append(Operation *op) {
    for (Value operand : op->getOperands())
      if (unplacedAliases.erase(operand.getDefiningOp()))
        append(operand.getDefiningOp());
    op->moveBefore(&code, code.end());
  }

  Block &code;
  const BufferLiveness &liveness;
  int64_t limit;
  std::vector<Step> steps;
  Order order;
  DenseSet<Operation *> unplacedAliases;
};

void overlapWithRegions(const BufferLiveness &block, int64_t extraBytes) {
  if (llvm::any_of(block.code, [](Operation &op) { return transferredBytes(&op) > 0; }))
    BlockOverlap(block, extraBytes).run();
  for (const auto &region : block.regions)
    overlapWithRegions(*region, extraBytes);
}

struct Overlap : impl::OverlapBase<Overlap> {
  using OverlapBase::OverlapBase;

  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (graph::ProgramOp program : getOperation().getOps<graph::ProgramOp>()) {
      if (!hasTransfers(program))
        continue;
      const BufferLiveness liveness(*program.getBody(), symbols);
      overlapWithRegions(liveness, overlapAllowance(liveness, allowance) / 2);
    }
  }
};

} // namespace
} // namespace dtc
