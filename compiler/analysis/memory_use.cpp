#include "compiler/analysis/memory_use.h"

#include "compiler/analysis/aliases.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/analysis/overwriting.h"
#include "dialects/graph/control.h"
#include "dialects/transfer/transfer.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

class Analysis {
public:
  Analysis(Block &code, MemoryUse &use) : use(use) {
    use.steps.emplace_back();
    for (Operation &op : code) {
      if (isPreset(&op))
        addSource(&op);
      else if (!isAlias(&op) && !isHandOver(&op))
        use.steps.push_back({.op = &op});
    }
    use.steps.emplace_back();
    for (auto [moment, step] : llvm::enumerate(use.steps))
      if (step.op)
        for (Value operand : step.op->getOperands())
          lastUses[rootOf(operand)] = moment;
    auto sinks = llvm::make_filter_range(llvm::make_pointer_range(code), isHandOver);
    llvm::for_each(sinks, [&](Operation *sink) { addSink(sink); });
    for (auto [value, buffer] : use.buffers)
      ends[buffer] = std::max(ends[buffer], lastUses.lookup(value));

    for (size_t moment = 1; moment + 1 < use.steps.size(); ++moment)
      addWork(moment);
    for (Operation *sink : sinks)
      for (Value operand : sink->getOperands())
        use.steps.back().reads.push_back(use.buffers.at(rootOf(operand)));
    for (MemoryUse::Step &step : use.steps)
      nameEachOnce(step);
  }

private:
  int newBuffer(int64_t bytes) {
    use.bytes.push_back(bytes);
    ends.push_back(0);
    return static_cast<int>(use.bytes.size() - 1);
  }

  template <typename Map, typename Key>
  int bufferIn(Map &known, Key key) {
    auto [entry, isNew] = known.try_emplace(key);
    return isNew ? entry->second = newBuffer(0) : entry->second;
  }

  void addSource(Operation *op) {
    int &buffer = use.buffers[op->getResult(0)];
    if (auto read = dyn_cast<ReadOp>(op))
      buffer = bufferIn(states, read.getStateAttr());
    else if (auto argument = dyn_cast<ArgumentOp>(op); argument && isCarried(argument))
      buffer = bufferIn(yielded, argument.getIndex());
    else
      buffer = newBuffer(isa<InputOp>(op) ? bytesOf(op->getResult(0)) : 0);
    use.steps.front().writes.push_back(buffer);
  }

  void addSink(Operation *op) {
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      Value root = rootOf(operand);
      lastUses[root] = use.steps.size() - 1;
      if (auto write = dyn_cast<WriteOp>(op))
        destinations.try_emplace(root, bufferIn(states, write.getStateAttr()));
      else if (isa<YieldOp>(op))
        destinations.try_emplace(root, bufferIn(yielded, static_cast<int64_t>(index)));
    }
  }

  int bufferFor(OpResult result, size_t moment) {
    if (auto found = destinations.find(result);
        found != destinations.end() && ends[found->second] <= moment)
      return found->second;
    for (OpOperand &operand : result.getOwner()->getOpOperands()) {
      int buffer = use.buffers.at(rootOf(operand.get()));
      if (use.bytes[buffer] > 0 && ends[buffer] == moment &&
          allowsOverwrite(result, operand, symbols))
        return buffer;
    }
    return newBuffer(bytesOf(result));
  }

  void addWork(size_t moment) {
    MemoryUse::Step &step = use.steps[moment];
    for (Value operand : step.op->getOperands())
      step.reads.push_back(use.buffers.at(rootOf(operand)));
    for (OpResult result : step.op->getResults()) {
      int buffer = bufferFor(result, moment);
      use.buffers[result] = buffer;
      ends[buffer] = std::max(lastUses.lookup(result), moment + 1);
      step.writes.push_back(buffer);
    }
    if (auto fetch = dyn_cast<transfer::FetchOp>(step.op))
      step.reads.push_back(bufferIn(places, fetch.getOffset()));
    if (auto stash = dyn_cast<transfer::StashOp>(step.op))
      step.writes.push_back(bufferIn(places, stash.getOffset()));
    if (auto stream = dyn_cast<transfer::StreamOp>(step.op))
      for (int64_t place : stream.getPlaces())
        if (place != transfer::StreamOp::kInArena)
          step.writes.push_back(bufferIn(places, place));
  }

  static void nameEachOnce(MemoryUse::Step &step) {
    DenseSet<int> seen;
    for (SmallVector<int> *buffers : {&step.writes, &step.reads})
      llvm::erase_if(*buffers, [&](int buffer) { return !seen.insert(buffer).second; });
  }

  MemoryUse &use;
  SymbolTableCollection symbols;
  DenseMap<Attribute, int> states;
  DenseMap<int64_t, int> yielded, places;
  /// These two by root value.
  DenseMap<Value, size_t> lastUses;
  DenseMap<Value, int> destinations;
  /// For each buffer, the last use of the value that it holds now.
  std::vector<size_t> ends;
};

} // namespace

MemoryUse::MemoryUse(Block &code) { const Analysis analysis(code, *this); }

std::vector<int64_t> MemoryUse::liveBytes() const {
  std::vector<size_t> lasts(bytes.size());
  for (auto [moment, step] : llvm::enumerate(steps))
    for (int buffer : step.touched())
      lasts[buffer] = moment;

  std::vector<int64_t> result;
  std::vector<bool> isLive(bytes.size());
  int64_t live = 0;
  for (auto [moment, step] : llvm::enumerate(steps)) {
    for (int buffer : step.touched()) {
      live += isLive[buffer] ? 0 : bytes[buffer];
      isLive[buffer] = true;
    }
    auto control = dyn_cast_if_present<Control>(step.op);
    result.push_back(live + (control ? MemoryUse(bodyOf(control)).peakBytes() : 0));
    for (int buffer : step.touched())
      live -= lasts[buffer] == moment ? bytes[buffer] : 0;
  }
  return result;
}

bool isPreset(Operation *op) { return isGiven(op) || isa<ConstantOp>(op); }

int64_t transferredBytes(Operation *op) {
  if (!isa<dist::CollectiveOp, transfer::FetchOp, transfer::StashOp>(op))
    return 0;
  auto total = [](ValueRange values) {
    return llvm::sum_of(llvm::map_range(values, [](Value value) { return bytesOf(value); }));
  };
  return std::max(total(op->getOperands()), total(op->getResults()));
}

int64_t roomBelow(int64_t peak, int64_t live) { return live + (peak - live) / 3; }

int64_t overlapAllowance(ProgramOp program, int64_t given) {
  if (given >= 0)
    return given;
  std::vector<int64_t> sizes = {0};
  program.walk([&](Operation *op) { sizes.push_back(transferredBytes(op)); });
  llvm::sort(sizes);
  // Half of all bytes travel in transfers of at least the typical size.
  auto typical = sizes.begin();
  for (int64_t rest = llvm::sum_of(sizes) / 2; rest > *typical; ++typical)
    rest -= *typical;
  // Overlap needs room for one more transfer, which is worth a larger share.
  int64_t peak = MemoryUse(*program.getBody()).peakBytes();
  return std::clamp(2 * *typical, peak / 8, peak / 2);
}

} // namespace dtc
