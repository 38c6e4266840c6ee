#include "compiler/analysis/aliases.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/buffers/arena.h"
#include "compiler/buffers/dataflow.h"
#include "compiler/buffers/passes.h"
#include "compiler/buffers/transfer_commands.h"
#include "dialects/graph/mixes_rows.h"
#include "dialects/graph/scan.h"

#include "llvm/ADT/SetVector.h"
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
    if (Attribute place = source->getAttr(graph::kMixesRows))
      program->setAttr(graph::kMixesRows, place);
    b.setInsertionPointToEnd(&program.getCode().emplaceBlock());
    b.setListener(this);
    frames.emplace_back(program, nullptr);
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
  void describe(graph::ProgramOp source) {
    b.setOrigin(graph::Origin(b.getUnknownLoc()));
    writeDataflow(source, memory, commandTimes, symbols, b);
  }

private:
  using Address = ProgramMemory::Address;

  /// The program, or the procedure of a scan whose code is being written.
  struct Frame {
    Frame(Operation *owner, Operation *caller) : owner(owner), caller(caller) {}

    Operation *owner;
    /// The repeat in the frame before this one that will call it.
    Operation *caller;
    /// The keys of the slices that the procedure takes as its slots.
    llvm::SetVector<Attribute> slots;
    DenseMap<std::tuple<int64_t, Attribute, Type>, Value> buffers;
  };

  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    if (isa<plan::LaunchOp, plan::CopyOp, plan::CollectiveOp, plan::SwapInOp, plan::SwapOutOp>(op))
      commandTimes.push_back(now);
  }

  LogicalResult write(Operation *op) {
    // Inputs and scalars have time 0 wherever they stand, and the clock must not go back for them.
    now = std::max(now, memory.startTimeOf(op));
    if (auto scan = dyn_cast<graph::ScanOp>(op))
      return writeScan(scan);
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
          const Value buffer = bufferIn(0, memory.addressOf(literal), graph::typeOf(literal));
          OpBuilder::InsertionGuard guard(b);
          leaveRegions(0);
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
          buffer(memory.counterAddressOf(loop), RankedTensorType::get({}, b.getI64Type()));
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

  /// A repeat around the call of a procedure, whose slots move through the sliced inputs and the
  /// stacked results. So no kernel knows its step.
  LogicalResult writeScan(graph::ScanOp scan) {
    writeCopies(memory.firstCopies(scan));
    b.setOrigin(graph::originOf(scan));
    auto repeat = plan::RepeatOp::create(b, scan.getSteps(), Value(), Value());
    OpBuilder::InsertionGuard guard(b);
    OpBuilder outside(scan.getContext());
    auto procedure = plan::ProcedureOp::create(outside, scan.getLoc(), "scan", ArrayRef<int64_t>());
    frames.emplace_back(procedure, repeat);
    b.setInsertionPointToEnd(&procedure.getCode().emplaceBlock());
    if (failed(writeCodeOf(scan)))
      return failure();
    const Frame frame = frames.pop_back_val();
    // It follows the procedures that it calls, and gets a name that nothing else has.
    symbols.getSymbolTable(frames.front().owner->getParentOp())
        .insert(procedure, frames.front().owner->getIterator());

    b.setInsertionPointToEnd(&repeat.getCode().emplaceBlock());
    b.setOrigin(graph::originOf(scan));
    SmallVector<Value> buffers;
    SmallVector<int64_t> sizes, offsets, strides;
    for (Attribute key : frame.slots) {
      auto [owner, whole] = memory.sliceOf(key);
      const int64_t bytes = graph::bytesOf(whole) / owner.getSteps();
      // The slice of a scan around this one stands still meanwhile.
      const int64_t stride = owner == scan ? bytes : 0;
      buffers.push_back(owner == scan ? bufferOf(whole)
                                      : buffer({.slice = key}, graph::stepTypeOf(whole.getType())));
      sizes.push_back(bytes);
      offsets.push_back(scan.getReverse() ? (scan.getSteps() - 1) * stride : 0);
      strides.push_back(scan.getReverse() ? -stride : stride);
    }
    procedure.setSlots(sizes);
    plan::CallOp::create(b, procedure.getSymName(), buffers, strides).setOffsets(offsets);
    return success();
  }

  /// Buffers belong to a frame, and literals to the program's.
  void leaveRegions(size_t frame) {
    if (frame + 1 < frames.size())
      b.setInsertionPoint(frames[frame + 1].caller);
    while (b.getBlock()->getParentOp() != frames[frame].owner)
      b.setInsertionPoint(b.getBlock()->getParentOp());
  }

  void writeCopies(ArrayRef<ProgramMemory::Copy> copies) {
    for (auto [origin, value, source, target] : copies) {
      b.setOrigin(origin);
      Value from = buffer(source, graph::typeOf(value));
      plan::CopyOp::create(b, from, buffer(target, graph::typeOf(value)));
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

  Value bufferIn(size_t index, Address address, RankedTensorType tensor) {
    Frame &frame = frames[index];
    Value &known = frame.buffers[{address.offset, address.slice, tensor}];
    if (known)
      return known;
    MemRefType &type = bufferTypes[tensor];
    if (!type)
      type = MemRefType::get(tensor.getShape(), tensor.getElementType());
    int64_t slot = 0;
    if (address.slice) {
      frame.slots.insert(address.slice);
      slot = llvm::find(frame.slots, address.slice) - frame.slots.begin() + 1;
    }
    OpBuilder::InsertionGuard guard(b);
    leaveRegions(index);
    // Commands of all phases share a buffer, so it has no origin.
    graph::Builder plain(graph::Origin(b.getUnknownLoc()), b);
    return known = plan::BufferOp::create(plain, type, address.offset, slot);
  }
  Value buffer(Address address, RankedTensorType type) {
    return bufferIn(frames.size() - 1, address, type);
  }
  Value bufferOf(Value value) { return buffer(memory.addressOf(value), graph::typeOf(value)); }
  Value finalBufferOf(Value value) {
    return buffer(memory.finalAddressOf(value), graph::typeOf(value));
  }
  SmallVector<Value> buffersOf(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return bufferOf(value); });
  }

  graph::Builder b;
  const ProgramMemory &memory;
  SymbolTableCollection &symbols;
  SmallVector<Frame, 1> frames;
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
        writer.describe(program);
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
