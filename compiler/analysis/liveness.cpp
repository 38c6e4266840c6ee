#include "compiler/analysis/liveness.h"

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
  Analysis(BufferLiveness &liveness, SymbolTableCollection &symbols)
      : liveness(liveness), symbols(symbols) {
    SmallVector<Operation *> sinks;
    liveness.steps.emplace_back();
    for (Operation &op : liveness.code) {
      if (isPreset(&op)) {
        addSource(&op);
      } else if (isHandOver(&op)) {
        sinks.push_back(&op);
      } else if (!isAlias(&op)) {
        for (Value operand : op.getOperands())
          lastUses[rootOf(operand)] = liveness.steps.size();
        liveness.steps.push_back({.op = &op});
      }
    }
    const size_t end = liveness.steps.size();
    liveness.steps.emplace_back();
    for (Operation *sink : sinks)
      addSink(sink);
    for (auto [value, buffer] : liveness.buffers)
      ends[buffer] = std::max(ends[buffer], lastUses.lookup(value));

    liveness.buffers.reserve(lastUses.size());
    for (size_t time = 1; time < end; ++time)
      addWork(time);
    for (Operation *sink : sinks)
      addReads(sink, end);
    findLiveBytes();
  }

private:
  static constexpr size_t kNever = std::numeric_limits<size_t>::max();

  int newBuffer(int64_t bytes) {
    liveness.bytes.push_back(bytes);
    ends.push_back(0);
    lastTouches.push_back(kNever);
    return static_cast<int>(liveness.bytes.size() - 1);
  }

  /// Steps must be described in their order, and the writes of each before its reads.
  void addRead(int buffer, size_t time) {
    if (std::exchange(lastTouches[buffer], time) != time)
      liveness.steps[time].touched.push_back(buffer);
  }
  void addWrite(int buffer, size_t time) {
    addRead(buffer, time);
    liveness.steps[time].numWrites = liveness.steps[time].touched.size();
  }
  void addReads(Operation *op, size_t time) {
    for (Value operand : op->getOperands())
      addRead(liveness.buffers.at(rootOf(operand)), time);
  }

  template <typename Map, typename Key>
  int bufferIn(Map &known, Key key) {
    auto [entry, isNew] = known.try_emplace(key);
    return isNew ? entry->second = newBuffer(0) : entry->second;
  }

  void addSource(Operation *op) {
    int &buffer = liveness.buffers[op->getResult(0)];
    if (auto read = dyn_cast<ReadOp>(op))
      buffer = bufferIn(states, read.getStateAttr());
    else if (auto argument = dyn_cast<ArgumentOp>(op); argument && isCarried(argument))
      buffer = bufferIn(yielded, argument.getIndex());
    else
      buffer = newBuffer(isa<InputOp>(op) ? bytesOf(op->getResult(0)) : 0);
    addWrite(buffer, /*time=*/0);
  }

  void addSink(Operation *op) {
    for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
      Value root = rootOf(operand);
      lastUses[root] = liveness.steps.size() - 1;
      if (auto write = dyn_cast<WriteOp>(op))
        destinations.try_emplace(root, bufferIn(states, write.getStateAttr()));
      else if (isa<YieldOp>(op))
        destinations.try_emplace(root, bufferIn(yielded, static_cast<int64_t>(index)));
    }
  }

  int bufferFor(OpResult result, size_t time) {
    if (auto found = destinations.find(result);
        found != destinations.end() && ends[found->second] <= time)
      return found->second;
    for (OpOperand &operand : result.getOwner()->getOpOperands()) {
      int buffer = liveness.buffers.at(rootOf(operand.get()));
      if (liveness.bytes[buffer] > 0 && ends[buffer] == time &&
          allowsOverwrite(result, operand, symbols))
        return buffer;
    }
    return newBuffer(bytesOf(result));
  }

  void addWork(size_t time) {
    Operation *op = liveness.steps[time].op;
    for (OpResult result : op->getResults()) {
      int buffer = bufferFor(result, time);
      liveness.buffers[result] = buffer;
      ends[buffer] = std::max(lastUses.lookup(result), time + 1);
      addWrite(buffer, time);
    }
    if (auto swapOut = dyn_cast<transfer::SwapOutOp>(op))
      addWrite(bufferIn(offloaded, swapOut.getOffset()), time);
    if (auto stream = dyn_cast<transfer::StreamOp>(op))
      for (int64_t offset : stream.getPlaces())
        if (offset != transfer::StreamOp::kInArena)
          addWrite(bufferIn(offloaded, offset), time);
    addReads(op, time);
    if (auto swapIn = dyn_cast<transfer::SwapInOp>(op))
      addRead(bufferIn(offloaded, swapIn.getOffset()), time);
  }

  void findLiveBytes() {
    std::vector<bool> isLive(liveness.bytes.size());
    int64_t live = 0;
    for (auto [time, step] : llvm::enumerate(liveness.steps)) {
      for (int buffer : step.touched) {
        live += isLive[buffer] ? 0 : liveness.bytes[buffer];
        isLive[buffer] = true;
      }
      liveness.liveBytes.push_back(live);
      if (auto control = dyn_cast_if_present<Control>(step.op)) {
        liveness.regions.push_back(std::make_unique<BufferLiveness>(bodyOf(control), symbols));
        liveness.liveBytes.back() += liveness.regions.back()->peakBytes();
      }
      for (int buffer : step.touched)
        live -= lastTouches[buffer] == time ? liveness.bytes[buffer] : 0;
    }
  }

  BufferLiveness &liveness;
  SymbolTableCollection &symbols;
  DenseMap<Attribute, int> states;
  DenseMap<int64_t, int> yielded, offloaded;
  /// The keys of these two are root values.
  DenseMap<Value, size_t> lastUses;
  DenseMap<Value, int> destinations;
  /// For each buffer, the last use of the value that it holds now, and the last step so far that
  /// touched it.
  std::vector<size_t> ends, lastTouches;
};

} // namespace

BufferLiveness::BufferLiveness(Block &code, SymbolTableCollection &symbols) : code(code) {
  const Analysis analysis(*this, symbols);
}

int64_t transferredBytes(Operation *op) {
  if (!isa<dist::CollectiveOp, transfer::SwapInOp, transfer::SwapOutOp>(op))
    return 0;
  return std::max(totalBytes(op->getOperands()), totalBytes(op->getResults()));
}

bool hasTransfers(ProgramOp program) {
  auto stopAtTransfer = [](Operation *op) {
    return transferredBytes(op) > 0 ? WalkResult::interrupt() : WalkResult::advance();
  };
  return program.walk(stopAtTransfer).wasInterrupted();
}

int64_t roomBelow(int64_t peak, int64_t live) { return live + (peak - live) / 3; }

int64_t overlapAllowance(const BufferLiveness &program, int64_t given) {
  if (given >= 0)
    return given;
  std::vector<int64_t> sizes = {0};
  program.code.walk([&](Operation *op) {
    if (int64_t bytes = transferredBytes(op))
      sizes.push_back(bytes);
  });
  llvm::sort(sizes);
  // Half of all bytes travel in transfers of at least the typical size.
  auto typical = sizes.begin();
  for (int64_t rest = llvm::sum_of(sizes) / 2; rest > *typical; ++typical)
    rest -= *typical;
  // Overlap needs room for one more transfer, which is worth a larger share.
  int64_t peak = program.peakBytes();
  return std::clamp(2 * *typical, peak / 8, peak / 2);
}

} // namespace dtc
