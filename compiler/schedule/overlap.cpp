// A transfer overlaps the work between its start and its end, which is the first op that needs its
// result or reuses its source. Sweeps over a block's steps pull the two apart.
//
// A sweep keeps a queue of steps that it has put off, and lets later steps overtake the queue. At
// all times, emptying the queue stays within the memory limit. Lives and conflicts are the same
// when time runs backward, so a sweep from the end makes the steps that it puts off start early.
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/memory_use.h"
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

struct Step : MemoryUse::Step {
  /// It stands for the end of `op`, a transfer.
  bool isEnd = false;
  /// It needs nothing but state, and what such steps made.
  bool isFromState = false;
  /// Only the end of the block needs its results.
  bool isFinal = false;
  /// The most bytes that may be live while it overtakes other steps.
  int64_t room = 0;

  /// All streams meet there.
  bool isFence() const { return !op || isa<graph::Control>(op); }
  bool isUpdate() const { return graph::phaseOf(op) == graph::Phase::Update; }
  bool isGather() const {
    auto collective = dyn_cast<dist::CollectiveOp>(op);
    return collective && collective.getKind() == dist::CollectiveKind::AllGather;
  }

  bool conflictsWith(const Step &other) const {
    auto meets = [](const Step &writer, const Step &step) {
      return llvm::any_of(step.touched(),
                          [&](int buffer) { return llvm::is_contained(writer.writes, buffer); });
    };
    return meets(*this, other) || meets(other, *this);
  }
};

using Order = std::vector<const Step *>;

struct Policy {
  /// The steps to put off, one for each transfer.
  bool (*leads)(const Step &);
  /// Those that may be put off too, rather than end the wait of a step that they conflict with.
  bool (*follows)(const Step &) = [](const Step &) { return false; };
};

/// The bytes that are live as steps run, in any order and in either direction.
class Meter {
public:
  Meter(const Order &order, ArrayRef<int64_t> bytes) : bytes(bytes), touches(bytes.size()) {
    for (const Step *step : order)
      for (int buffer : step->touched())
        ++touches[buffer].all;
  }

  /// Returns the bytes that are live during the step.
  int64_t run(const Step &step) {
    int64_t freed = 0;
    for (int buffer : step.touched()) {
      auto &[all, done] = touches[buffer];
      live += done == 0 ? bytes[buffer] : 0;
      freed += ++done == all ? bytes[buffer] : 0;
    }
    return std::exchange(live, live - freed);
  }

  void undo(const Step &step) {
    for (int buffer : step.touched()) {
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
      : meter(order, bytes), limit(limit), policy(policy) {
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
    return !step.isFence() && policy.leads(step) ? transferredBytes(step.op) : 0;
  }

  void visit(const Step &step) {
    auto last = std::find_if(queue.rbegin(), queue.rend(), [&](const Step *queued) {
      return step.isFence() || step.conflictsWith(*queued);
    });
    size_t mustPrecede = queue.rend() - last;
    // The fetches of an update would otherwise leave it behind.
    bool isTied = mustPrecede > 0 || (!queue.empty() && isa<transfer::FetchOp>(step.op));
    if (!step.isFence() && (policy.leads(step) || (isTied && policy.follows(step)))) {
      queue.push_back(&step);
      inFlight += weightOf(step);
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
  }

  void place(const Step &step) {
    meter.run(step);
    result.push_back(&step);
  }

  Meter meter;
  int64_t limit;
  Policy policy;
  std::deque<const Step *> queue;
  /// The bytes of the queue's transfers, and their bound.
  int64_t inFlight = 0, window = 0;
};

class BlockOverlap {
public:
  BlockOverlap(Block &code, int64_t extraBytes)
      : code(code), use(code), limit(use.peakBytes() + extraBytes) {
    describeSteps(extraBytes);
    order.assign(llvm::pointer_iterator(steps.begin()), llvm::pointer_iterator(steps.end()));
  }

  /// In two rounds, so that no kind of transfer takes all the room before the others have some.
  void run() {
    spreadTransfers();
    spreadTransfers();
    rewrite();
  }

private:
  void spreadTransfers() {
    // Ends move first, since an update that is put off takes its fetches along.
    putOff({[](const Step &s) { return s.isEnd && isa<dist::CollectiveOp>(s.op) && !s.isGather(); },
            [](const Step &s) { return s.isUpdate() || s.isFinal; }});
    bringForward({[](const Step &s) { return !s.isEnd && s.isFromState && s.isGather(); },
                  [](const Step &s) { return s.isFromState; }});
    bringForward({[](const Step &s) { return isa<transfer::FetchOp>(s.op); }});
    putOff({[](const Step &s) { return s.isEnd && isa<transfer::StashOp>(s.op); }});
  }

  void describeSteps(int64_t extraBytes) {
    const std::vector<int64_t> liveBytes = use.liveBytes();
    std::vector<bool> isFromState(use.bytes.size());
    for (int buffer : use.steps.front().writes)
      isFromState[buffer] = use.bytes[buffer] == 0;
    for (auto [known, live] : llvm::zip_equal(use.steps, liveBytes)) {
      Step step{known};
      step.room = extraBytes + roomBelow(limit - extraBytes, live);
      if (step.op) {
        step.isFromState = llvm::all_of(step.op->getOperands(), [&](Value operand) -> bool {
          return isFromState[bufferOf(operand)];
        });
        for (int buffer : step.writes)
          isFromState[buffer] = step.isFromState;
        step.isFinal = llvm::all_of(step.op->getUsers(), [](Operation *user) {
          return isHandOver(user) || isa<transfer::StashOp>(user);
        });
      }
      steps.push_back(step);
      step.isEnd = true;
      if (isa_and_present<dist::CollectiveOp, transfer::StashOp>(step.op))
        steps.push_back(step);
    }
  }

  int bufferOf(Value value) const { return use.buffers.at(rootOf(value)); }

  void putOff(Policy policy) { order = Sweep(order, use.bytes, limit, policy).result; }

  void bringForward(Policy policy) {
    std::ranges::reverse(order);
    putOff(policy);
    std::ranges::reverse(order);
  }

  void rewrite() {
    DenseMap<int, const Step *> lastTouches;
    for (const Step *step : order)
      for (int buffer : step->touched())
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
        return use.bytes[buffer] > 0 && lastTouches[buffer] == step &&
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
  MemoryUse use;
  int64_t limit;
  std::vector<Step> steps;
  Order order;
  DenseSet<Operation *> unplacedAliases;
};

struct Overlap : impl::OverlapBase<Overlap> {
  using OverlapBase::OverlapBase;

  void runOnOperation() override {
    for (graph::ProgramOp program : getOperation().getOps<graph::ProgramOp>()) {
      int64_t extraBytes = overlapAllowance(program, allowance) / 2;
      for (Block *code : graph::blocksOf(program))
        if (llvm::any_of(*code, [](Operation &op) { return transferredBytes(&op) > 0; }))
          BlockOverlap(*code, extraBytes).run();
    }
  }
};

} // namespace
} // namespace dtc
