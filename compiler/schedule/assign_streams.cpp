#include "compiler/passes.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ASSIGNSTREAMS
#include "compiler/passes.h.inc"

namespace {

using namespace plan;

struct Access {
  int64_t begin, end;
  bool writes;
};

struct Command {
  Operation *op;
  SmallVector<Access> accesses;

  bool conflictsWith(const Command &other) const {
    for (const Access &a : accesses)
      for (const Access &b : other.accesses)
        if ((a.writes || b.writes) && a.begin < b.end && b.begin < a.end)
          return true;
    return false;
  }
};

bool isWritten(OpOperand &operand, SymbolTableCollection &symbols) {
  Operation *op = operand.getOwner();
  int64_t index = operand.getOperandNumber(), operands = op->getNumOperands();
  auto launch = dyn_cast<LaunchOp>(op);
  if (!launch)
    return index >= operands / 2; // Sources, then as many targets.
  int64_t perCall = operands / std::ssize(launch.getExtents());
  auto loops = symbols.lookupNearestSymbolFrom<kernel::LoopsOp>(op, launch.getKernelAttr());
  return index % perCall >= (loops ? loops.getInputs() : perCall - 1);
}

/// What is nested in a command counts as its own.
Command commandOf(Operation *op, SymbolTableCollection &symbols) {
  Command command{op};
  op->walk([&](Operation *nested) {
    for (OpOperand &operand : nested->getOpOperands()) {
      auto buffer = operand.get().getDefiningOp<BufferOp>();
      command.accesses.push_back({buffer.getOffset(), buffer.getOffset() + buffer.getBytes(),
                                  isWritten(operand, symbols)});
    }
  });
  return command;
}

class StreamAssigner {
public:
  void run(ProgramOp program, SymbolTableCollection &symbols) {
    Operation *lastCollective = nullptr;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*program.getBody()))) {
      if (!isa<LaunchOp, CopyOp, CollectiveOp, RepeatOp, IfOp>(op))
        continue;
      Command command = commandOf(op, symbols);
      auto collective = dyn_cast<CollectiveOp>(op);
      if (!collective) {
        waitForConflicts(command, communication, compute);
        continue;
      }
      collective.setStream(Stream::Communication);
      if (!waitForConflicts(command, compute, communication) && !lastCollective)
        connect(OpBuilder::atBlockBegin(program.getBody()), compute, OpBuilder(op), communication,
                op->getLoc());
      lastCollective = op;
    }
    if (!communication.unawaited.empty())
      connect(after(lastCollective), communication, OpBuilder::atBlockEnd(program.getBody()),
              compute, lastCollective->getLoc());
  }

private:
  struct Lane {
    Stream stream;
    /// Its commands that the other stream has not waited for yet.
    std::vector<Command> unawaited;
  };

  static OpBuilder after(Operation *op) { return {op->getBlock(), std::next(op->getIterator())}; }

  /// Adds `command` to its `own` lane. Returns whether it had to wait.
  bool waitForConflicts(const Command &command, Lane &other, Lane &own) {
    own.unawaited.push_back(command);
    auto latest = std::find_if(other.unawaited.rbegin(), other.unawaited.rend(),
                               [&](const Command &each) { return each.conflictsWith(command); });
    if (latest == other.unawaited.rend())
      return false;
    connect(after(latest->op), other, OpBuilder(command.op), own, command.op->getLoc());
    other.unawaited.erase(other.unawaited.begin(), latest.base());
    return true;
  }

  void connect(OpBuilder signalAt, const Lane &from, OpBuilder waitAt, const Lane &to,
               Location location) {
    SignalOp::create(signalAt, location, events, from.stream);
    WaitOp::create(waitAt, location, events++, to.stream);
  }

  Lane compute{Stream::Compute}, communication{Stream::Communication};
  int64_t events = 0;
};

struct AssignStreams : impl::AssignStreamsBase<AssignStreams> {
  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      StreamAssigner().run(program, symbols);
  }
};

} // namespace
} // namespace dtc
