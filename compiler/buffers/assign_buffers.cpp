#include "compiler/analysis/aliases.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/buffers/arena.h"
#include "compiler/buffers/passes.h"
#include "compiler/buffers/transfer_commands.h"
#include "dialects/graph/control.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ASSIGNBUFFERS
#include "compiler/buffers/passes.h.inc"

namespace {

/// Writes one plan.program.
class CommandWriter : OpBuilder::Listener {
public:
  CommandWriter(graph::ProgramOp source, const ProgramMemory &memory,
                SymbolTableCollection &symbols)
      : b(graph::originOf(source), source), memory(memory), symbols(symbols) {
    auto program = plan::ProgramOp::create(b, source.getName(), source.getKind(),
                                           source.getBatchSize(), graph::microBatchesOf(source));
    b.setInsertionPointToEnd(&program.getCode().emplaceBlock());
    b.setListener(this);
  }

  /// Writes the code of a program or a region.
  LogicalResult writeCodeOf(Operation *owner) {
    for (Operation &op : owner->getRegion(0).front())
      if (failed(write(&op)))
        return failure();
    now = memory.endTimeOf(owner);
    writeCopies(memory.finalCopies(owner));
    return success();
  }

  /// Follows the program's code.
  void writeTemporaries() {
    b.setOrigin(graph::Origin(b.getUnknownLoc()));
    for (auto [range, type] : memory.temporaries()) {
      int64_t first = llvm::lower_bound(commandTimes, range.first) - commandTimes.begin();
      int64_t end = llvm::upper_bound(commandTimes, range.last) - commandTimes.begin();
      if (first < end)
        plan::TemporaryOp::create(b, range.offset, first, end - 1, cast<RankedTensorType>(type));
    }
  }

private:
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (isa<plan::LaunchOp, plan::CopyOp, plan::CollectiveOp, plan::FetchOp, plan::StashOp>(op))
      commandTimes.push_back(now);
  }

  LogicalResult write(Operation *op) {
    // Inputs and scalars have time 0 wherever they stand, and the clock must not go back for them.
    now = std::max(now, memory.startTimeOf(op));
    if (auto control = dyn_cast<graph::Control>(op))
      return writeRegion(control);
    b.setOrigin(graph::originOf(op));
    if (offload::writeCommands(op, b, [&](Value value) { return bufferOf(value); }, symbols))
      return success();
    bool isKnown = true;
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](graph::InputOp input) {
          auto binding = plan::InputOp::create(b, input.getName(), bufferOf(input));
          dist::Layout::of(input, input.getType()).attachTo(binding);
        })
        .Case([&](graph::ScalarOp scalar) {
          plan::ScalarOp::create(b, scalar.getName(), bufferOf(scalar));
        })
        .Case([&](graph::OutputOp output) {
          plan::OutputOp::create(b, output.getName(), finalBufferOf(output.getValue()));
        })
        .Case([&](graph::StatusOp status) {
          plan::CheckOp::create(b, finalBufferOf(status.getValue()), status.getMessage(),
                                status.getInput());
        })
        .Case([&](graph::ConstantOp literal) {
          Value buffer = bufferOf(literal);
          OpBuilder::InsertionGuard guard(b);
          leaveRegions();
          plan::LiteralOp::create(b, buffer, literal.getValue());
        })
        .Case([&](kernel::CallOp call) { launch(call); })
        .Case([&](dist::CollectiveOp collective) {
          SmallVector<Value> sources = buffersOf(collective.getInputs());
          plan::CollectiveOp::create(b, collective.getKindAttr(), collective.getReductionAttr(),
                                     collective.getAxis(), sources,
                                     buffersOf(collective.getResults()));
        })
        .Default([&](Operation *) { isKnown = isAlias(op) || isGiven(op) || isHandOver(op); });
    return isKnown ? success() : op->emitOpError("is no command; fusion must come first");
  }

  LogicalResult writeRegion(graph::Control op) {
    writeCopies(memory.firstCopies(op));
    b.setOrigin(graph::originOf(op));
    Operation *command = nullptr;
    if (auto loop = dyn_cast<graph::LoopOp>(*op)) {
      Value counter =
          buffer(memory.counterOffsetOf(loop), RankedTensorType::get({}, b.getI64Type()));
      Value limit = loop.getLimit() ? bufferOf(loop.getLimit()) : Value();
      command = plan::RepeatOp::create(b, loop.getCount(), counter, limit);
    } else {
      Value predicate = cast<graph::IfOp>(*op).getPredicate();
      command = plan::IfOp::create(b, bufferOf(predicate),
                                   /*unchanged=*/!tested.insert(rootOf(predicate)).second);
    }
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(&command->getRegion(0).emplaceBlock());
    return writeCodeOf(op);
  }

  /// Buffers and literals belong to the program.
  void leaveRegions() {
    while (!isa<plan::ProgramOp>(b.getBlock()->getParentOp()))
      b.setInsertionPoint(b.getBlock()->getParentOp());
  }

  void writeCopies(ArrayRef<ProgramMemory::Copy> copies) {
    for (auto [origin, value, source, target] : copies) {
      b.setOrigin(origin);
      Value from = buffer(source, value);
      plan::CopyOp::create(b, from, buffer(target, value));
    }
  }

  void launch(kernel::CallOp call) {
    SmallVector<Value> buffers;
    for (unsigned i = 0; i < call.getNumCalls(); ++i) {
      buffers.append(buffersOf(call.getCallInputs(i)));
      buffers.append(buffersOf(call.getCallOutputs(i)));
    }
    plan::LaunchOp::create(b, call.getKernel(), buffers, call.getExtents(), call.getFlops(symbols),
                           std::ssize(call.getCallOutputs(0)));
  }

  Value buffer(int64_t offset, Value like) { return buffer(offset, graph::typeOf(like)); }
  Value buffer(int64_t offset, RankedTensorType tensor) {
    Value &known = buffers[{offset, tensor}];
    if (known)
      return known;
    MemRefType &type = bufferTypes[tensor];
    if (!type)
      type = MemRefType::get(tensor.getShape(), tensor.getElementType());
    OpBuilder::InsertionGuard guard(b);
    leaveRegions();
    // Commands of all phases share a buffer, so it has no origin.
    graph::Builder plain(graph::Origin(b.getUnknownLoc()), b);
    return known = plan::BufferOp::create(plain, type, offset);
  }
  Value bufferOf(Value value) { return buffer(memory.offsetOf(value), value); }
  Value finalBufferOf(Value value) { return buffer(memory.finalOffsetOf(value), value); }
  SmallVector<Value> buffersOf(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return bufferOf(value); });
  }

  graph::Builder b;
  const ProgramMemory &memory;
  SymbolTableCollection &symbols;
  DenseMap<std::pair<int64_t, Type>, Value> buffers;
  DenseMap<Type, MemRefType> bufferTypes;
  /// The predicates of the branches so far. Each is a value of one block, and so of one iteration.
  DenseSet<Value> tested;
  /// The time of each command so far, and that of the op at hand.
  std::vector<int64_t> commandTimes;
  int64_t now = 0;
};

struct AssignBuffers : impl::AssignBuffersBase<AssignBuffers> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Builder b(module);
    const Target::Memory target = Target::of(module).memory;
    ResidentMemory resident(module, target);
    for (graph::StateOp state : module.getOps<graph::StateOp>())
      if (!state->hasAttr(plan::PlanDialect::kOffloaded))
        state->setAttr(plan::PlanDialect::kOffset,
                       b.getI64IntegerAttr(resident.offsetOf(state.getSymNameAttr())));

    SymbolTableCollection symbols;
    int64_t arenaBytes = resident.bytes(), liveBytes = arenaBytes;
    for (graph::ProgramOp program : llvm::to_vector(module.getOps<graph::ProgramOp>())) {
      ProgramMemory memory(program, resident, symbols);
      arenaBytes = std::max(arenaBytes, memory.arenaBytes());
      liveBytes = std::max(liveBytes, memory.liveBytes());
      CommandWriter writer(program, memory, symbols);
      if (failed(writer.writeCodeOf(program)))
        return signalPassFailure();
      if (program.getKind() == graph::ProgramKind::Train)
        writer.writeTemporaries();
      program.erase();
    }
    int64_t lostBytes = arenaBytes - liveBytes;
    if (target.workspaceBytes) {
      const int64_t start = arenaBytes, bytes = target.workspaceBytes(module, arenaBytes);
      module->setAttr(plan::PlanDialect::kWorkspace, b.getDenseI64ArrayAttr({start, bytes}));
      arenaBytes = start + bytes;
    }
    module->setAttr(plan::PlanDialect::kArenaBytes, b.getI64IntegerAttr(arenaBytes));
    module->setAttr(plan::PlanDialect::kLiveBytes, b.getI64IntegerAttr(arenaBytes - lostBytes));
  }
};

} // namespace
} // namespace dtc
