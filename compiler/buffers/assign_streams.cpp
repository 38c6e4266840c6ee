// The commands keep their order, and each kind has its stream. A command must wait for an earlier
// one on another stream if the two touch the same bytes and one of them writes. The pass adds an
// event for the last such command, unless an earlier wait already implies it:
//
//     Compute:         write a, signal 0, write b,                       wait 1, read a, read a
//     Communication:            wait 0, all_reduce a, signal 1
//
// The kernel that writes b overlaps the collective, and the second reader of a needs no event. To
// see which waits are implied, each stream has a vector clock, which says how many commands of each
// stream are known to be done.
#include "compiler/buffers/passes.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ASSIGNSTREAMS
#include "compiler/buffers/passes.h.inc"

namespace {

using namespace plan;

struct Access {
  int64_t begin, end;
  bool writes;
  bool isOffloaded = false;
};

struct Command {
  Operation *op;
  SmallVector<Access> accesses;

  bool conflictsWith(const Command &other) const {
    for (const Access &a : accesses)
      for (const Access &b : other.accesses)
        if ((a.writes || b.writes) && a.isOffloaded == b.isOffloaded && a.begin < b.end &&
            b.begin < a.end)
          return true;
    return false;
  }
};

bool isWritten(OpOperand &operand, SymbolTableCollection &symbols) {
  Operation *op = operand.getOwner();
  if (isa<SwapInOp, SwapOutOp>(op))
    return isa<SwapInOp>(op);
  int64_t index = operand.getOperandNumber(), operands = op->getNumOperands();
  auto launch = dyn_cast<LaunchOp>(op);
  if (!launch)
    return index >= operands / 2; // Sources, then as many targets.
  int64_t perCall = operands / std::ssize(launch.getExtents());
  Operation *kernel = symbols.lookupNearestSymbolFrom(op, launch.getKernelAttr());
  if (auto library = dyn_cast<kernel::Library>(kernel))
    return index % perCall >= perCall - library.getNumOutputs();
  return index % perCall >= cast<kernel::LoopsOp>(kernel).getInputs();
}

Command commandOf(Operation *op, SymbolTableCollection &symbols) {
  Command command{op};
  for (OpOperand &operand : op->getOpOperands()) {
    auto buffer = operand.get().getDefiningOp<BufferOp>();
    command.accesses.push_back(
        {buffer.getOffset(), buffer.getOffset() + buffer.getBytes(), isWritten(operand, symbols)});
  }
  auto addOffloaded = [&](int64_t offset) {
    Access own = command.accesses.front();
    command.accesses.push_back(
        {offset, offset + own.end - own.begin, !own.writes, /*isOffloaded=*/true});
  };
  if (auto swapIn = dyn_cast<SwapInOp>(op))
    addOffloaded(swapIn.getSource());
  if (auto swapOut = dyn_cast<SwapOutOp>(op))
    addOffloaded(swapOut.getTarget());
  return command;
}

/// Adds what `op` and all that it calls touch outside of slots. Returns false if there is anything
/// but launches and copies, or if the host must decide what runs.
bool addComputeAccesses(Operation *op, SmallVectorImpl<Access> &accesses,
                        SymbolTableCollection &symbols) {
  auto addAll = [&](Operation *owner) {
    return llvm::all_of(owner->getRegion(0).front(), [&](Operation &inner) {
      return addComputeAccesses(&inner, accesses, symbols);
    });
  };
  if (auto repeat = dyn_cast<RepeatOp>(op))
    return !repeat.getCounter() && !repeat.getLimit() && addAll(op);
  auto call = dyn_cast<CallOp>(op);
  if (!call && !isa<LaunchOp, CopyOp>(op))
    return isa<BufferOp>(op);
  for (OpOperand &operand : op->getOpOperands())
    if (auto buffer = operand.get().getDefiningOp<BufferOp>(); buffer.getSlot() == 0)
      accesses.push_back({buffer.getOffset(), buffer.getOffset() + buffer.getBytes(),
                          call || isWritten(operand, symbols)});
  return !call || addAll(symbols.lookupNearestSymbolFrom(op, call.getProcedureAttr()));
}

Stream assignStream(Operation *op) {
  auto put = [](auto command, Stream stream) {
    command.setStream(stream);
    return stream;
  };
  if (auto collective = dyn_cast<CollectiveOp>(op))
    return put(collective, Stream::Communication);
  if (auto swapIn = dyn_cast<SwapInOp>(op))
    return put(swapIn, Stream::Copy);
  if (auto swapOut = dyn_cast<SwapOutOp>(op))
    return put(swapOut, Stream::CopyBack);
  return Stream::Compute;
}

/// Adds the events of a run of commands with no loop or conditional among them.
class Segment {
public:
  /// `first` is the op at which it starts, and `events` counts those of the program.
  Segment(Operation *first, int64_t &events) : first(first), events(events) {}

  void add(Command command, Stream stream) {
    const auto own = static_cast<size_t>(stream);
    // Compute is asked last, since waiting for another stream may imply waiting for it.
    for (size_t other = kStreams; other-- > 0;) {
      size_t count = other == own ? 0 : commands[other].size();
      while (count > clocks[own][other] &&
             !commands[other][count - 1].command.conflictsWith(command))
        --count;
      if (count > clocks[own][other])
        await(own, other, count, OpBuilder(command.op));
    }
    if (own != kCompute && clocks[own] == VectorClock{})
      connect(OpBuilder(first), kCompute, OpBuilder(command.op), own, command.op);
    ++clocks[own][own];
    commands[own].push_back({std::move(command), clocks[own]});
  }

  /// Makes the Compute stream wait for all commands.
  void join(const OpBuilder &end) {
    for (size_t other = kCompute + 1; other < kStreams; ++other)
      if (commands[other].size() > clocks[kCompute][other])
        await(kCompute, other, commands[other].size(), end);
  }

private:
  static constexpr size_t kCompute = 0, kStreams = getMaxEnumValForStream() + 1;
  /// For each stream, how many of its commands are known to be done.
  using VectorClock = std::array<size_t, kStreams>;

  struct Entry {
    Command command;
    VectorClock after;
  };

  /// Makes stream `own` wait for the first `count` commands of `other`.
  void await(size_t own, size_t other, size_t count, const OpBuilder &waitAt) {
    const auto &[command, after] = commands[other][count - 1];
    connect({command.op->getBlock(), std::next(command.op->getIterator())}, other, waitAt, own,
            command.op);
    for (size_t i = 0; i < kStreams; ++i)
      clocks[own][i] = std::max(clocks[own][i], after[i]);
  }

  void connect(const OpBuilder &signalAt, size_t from, const OpBuilder &waitAt, size_t to,
               Operation *cause) {
    graph::Builder signal(graph::originOf(cause), signalAt), wait(graph::originOf(cause), waitAt);
    SignalOp::create(signal, events, static_cast<Stream>(from));
    WaitOp::create(wait, events++, static_cast<Stream>(to));
  }

  Operation *first;
  int64_t &events;
  std::array<std::vector<Entry>, kStreams> commands;
  /// For each stream, what is known to be done when its next command starts.
  std::array<VectorClock, kStreams> clocks{};
};

void assignStreams(Block &code, int64_t &events, SymbolTableCollection &symbols) {
  std::optional<Segment> segment;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(code))) {
    if (!segment)
      segment.emplace(op, events);
    if (isa<LaunchOp, CopyOp, CollectiveOp, SwapInOp, SwapOutOp>(op)) {
      segment->add(commandOf(op, symbols), assignStream(op));
    } else if (Command scan{op};
               isa<RepeatOp>(op) && addComputeAccesses(op, scan.accesses, symbols)) {
      // A scan counts as one long command, beside which transfers go on.
      segment->add(std::move(scan), Stream::Compute);
    } else if (isa<RepeatOp, IfOp, TemporaryOp>(op)) {
      segment->join(OpBuilder(op));
      segment.reset();
      for (Region &body : op->getRegions())
        assignStreams(body.front(), events, symbols);
    }
  }
  if (segment)
    segment->join(OpBuilder::atBlockEnd(&code));
}

struct AssignStreams : impl::AssignStreamsBase<AssignStreams> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      int64_t events = 0;
      assignStreams(*program.getBody(), events, symbols);
    }
  }
};

} // namespace
} // namespace dtc
