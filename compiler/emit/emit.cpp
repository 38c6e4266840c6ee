#include "compiler/emit/emit.h"

#include "compiler/analysis/blocks.h"
#include "compiler/buffers/arena.h"
#include "compiler/emit/form_procedures.h"
#include "compiler/emit/members.h"
#include "compiler/target/slow_paths.h"
#include "dialects/graph/mixes_rows.h"
#include "dialects/graph/origin.h"
#include "dialects/kernel/kernel.h"
#include "dialects/plan/plan.h"
#include "formats/plan/inlined_program.h"
#include "formats/plan/traffic.h"

#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;

namespace dtc {
namespace {

/// Appends a default table to a vector of them.
template <typename Table>
Table &append(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

/// For the enumerations that the schema numbers as the dialects do.
template <typename To, typename From>
To sameAs(From from) {
  return static_cast<To>(from);
}

template <typename Stored, typename Lowered>
constexpr bool endsWith(Lowered last, unsigned lastOfDialect) {
  return static_cast<unsigned>(last) == lastOfDialect &&
         static_cast<unsigned>(Stored::MAX) == lastOfDialect;
}
static_assert(endsWith<fb::Role>(graph::Role::Transient, graph::getMaxEnumValForRole()));
static_assert(endsWith<fb::Phase>(graph::Phase::Update, graph::getMaxEnumValForPhase()));
static_assert(endsWith<fb::ProgramKind>(graph::ProgramKind::Evaluate,
                                        graph::getMaxEnumValForProgramKind()));
static_assert(endsWith<fb::ValueKind>(plan::ValueKind::Update, plan::getMaxEnumValForValueKind()));
static_assert(endsWith<fb::Stream>(plan::Stream::CopyBack, plan::getMaxEnumValForStream()));

fb::DType dtypeOf(Type shaped) { return toPlanType(graph::specOf(shaped).dtype); }

int64_t offsetOf(Value buffer) { return buffer.getDefiningOp<plan::BufferOp>().getOffset(); }

fb::Buffer bufferOf(Value value) {
  auto buffer = value.getDefiningOp<plan::BufferOp>();
  return {buffer.getOffset(), buffer.getBytes(), static_cast<int>(buffer.getSlot())};
}

/// Null for a null value.
std::unique_ptr<fb::Buffer> optionalBufferOf(Value value) {
  return value ? std::make_unique<fb::Buffer>(bufferOf(value)) : nullptr;
}

std::string modulePathOf(Operation *op) {
  graph::ScopeAttr scope = graph::scopeOf(op);
  return scope ? scope.getPath().str() : "";
}

/// Makes the modules of the commands relative to `parent`, if they all lie in it.
bool makeModulesRelative(Commands &commands, const std::string &parent) {
  std::vector<std::pair<std::string *, std::string>> paths;
  std::vector<Commands *> lists = {&commands};
  for (size_t i = 0; i < lists.size(); ++i)
    for (const auto &command : *lists[i])
      if (Commands *body = bodyOf(*command))
        lists.push_back(body);
      else if (eventOf(*command))
        continue;
      else if (auto relative = relativeModulePath(parent, command->module_))
        paths.emplace_back(&command->module_, *relative);
      else
        return false;
  for (auto &[path, relative] : paths)
    *path = std::move(relative);
  return true;
}

std::vector<uint8_t> bytesOf(DenseElementsAttr literal) {
  std::vector<uint8_t> bytes;
  int64_t width = dtc::bytesOf(graph::dtypeOf(literal.getElementType()));
  auto add = [&](const APInt &bits) {
    for (int64_t i = 0; i < width; ++i)
      bytes.push_back(static_cast<uint8_t>(bits.getZExtValue() >> (8 * i)));
  };
  if (isa<FloatType>(literal.getElementType()))
    for (const APFloat &number : literal.getValues<APFloat>())
      add(number.bitcastToAPInt());
  else
    llvm::for_each(literal.getValues<APInt>(), add);
  return bytes;
}

class Emitter {
public:
  Emitter(ModuleOp module, fb::PlanT &plan)
      : plan(plan), memory(Target::of(module).memory), mesh(dist::meshOf(module)) {
    for (auto [index, definition] : llvm::enumerate(kernel::definitionsOf(module)))
      kernels[SymbolTable::getSymbolName(definition)] = static_cast<int>(index);
    for (dist::AxisAttr axis : mesh)
      append(plan.mesh) = {.name = axis.getName().str(), .size = axis.getRanks()};
  }

  void emit(graph::StateOp op) {
    // Reads of a stack of states count as reads of its first member.
    states[op.getSymNameAttr()] = static_cast<int>(plan.state.size());
    fb::StateT &state = append(plan.state);
    state.tensor = tensor(op, op.getSymName(), op.getType(),
                          op->getAttrOfType<IntegerAttr>(plan::PlanDialect::kOffset).getInt());
    state.role = sameAs<fb::Role>(op.getRole());
    state.trainable = op.getTrainable();
    state.master = op.getMaster().value_or("").str();
    state.offloaded = op->hasAttr(plan::PlanDialect::kOffloaded);
    if (ArrayAttr aliases = op.getAliasesAttr())
      for (StringRef alias : aliases.getAsValueRange<StringAttr>())
        state.aliases.push_back(alias.str());
    if (ArrayAttr pieces = op.getPiecesAttr())
      for (auto piece : pieces.getAsRange<graph::PieceAttr>())
        append(state.pieces) = {.path = piece.getPath().str(),
                                .file_bytes = piece.getFileBytes(),
                                .file_offset = piece.getFileOffset(),
                                .dtype =
                                    toPlanType(parseDType(piece.getDtype()).value_or(DType::F32)),
                                .strides = piece.getStrides().asArrayRef(),
                                .start = piece.getStart().asArrayRef(),
                                .shape = piece.getShape().asArrayRef()};
    if (ArrayAttr members = op.getMembersAttr()) {
      std::vector<std::string> names(members.getAsValueRange<StringAttr>().begin(),
                                     members.getAsValueRange<StringAttr>().end());
      auto parts = membersOf(state, names, Mesh::of(plan));
      plan.state.pop_back();
      llvm::move(parts, std::back_inserter(plan.state));
    }
  }

  /// `firstCall` may be null. The modules of the commands are those that they have in that call.
  void emit(plan::ProcedureOp op, plan::CallOp firstCall) {
    fb::ProcedureT &procedure = append(plan.procedures);
    procedure.name = op.getSymName().str();
    for (const int64_t bytes : op.getSlots())
      procedure.slots.emplace_back(bytes, /*offloaded=*/false);
    procedure.commands = commandsOf(*op.getBody());
    const bool isRelative =
        firstCall && makeModulesRelative(procedure.commands, modulePathOf(firstCall));
    procedures[op.getSymNameAttr()] = {static_cast<int>(plan.procedures.size()) - 1, isRelative};
  }

  void emit(plan::ProgramOp op) {
    fb::ProgramT *program = &append(plan.programs);
    program->name = op.getName().str();
    program->kind = sameAs<fb::ProgramKind>(op.getKind());
    program->batch_size = op.getBatchSize();
    program->micro_batches = op.getMicroBatches();
    if (auto place = op->getAttrOfType<StringAttr>(graph::kMixesRows))
      program->mixes_rows = place.str();
    for (auto input : op.getOps<plan::InputOp>())
      program->inputs.push_back(boundTensor(input));
    for (auto output : op.getOps<plan::OutputOp>())
      program->outputs.push_back(boundTensor(output));
    for (auto scalar : op.getOps<plan::ScalarOp>())
      append(program->scalars) = {.name = scalar.getName().str(),
                                  .offset = offsetOf(scalar.getBuffer())};
    for (auto check : op.getOps<plan::CheckOp>())
      append(program->checks) = {.offset = offsetOf(check.getBuffer()),
                                 .message = check.getMessage().str(),
                                 .source = graph::sourceOf(check.getLoc()),
                                 .input = check.getInput().str()};
    for (auto literal : op.getOps<plan::LiteralOp>())
      if (literals.insert(offsetOf(literal.getBuffer())).second)
        append(plan.literals) = {.offset = offsetOf(literal.getBuffer()),
                                 .data = bytesOf(cast<DenseElementsAttr>(literal.getValue()))};
    program->commands = commandsOf(*op.getBody());
    if (program->kind == fb::ProgramKind::Train)
      program->dataflow = dataflowOf(op, *program);
  }

private:
  std::unique_ptr<fb::DataflowT> dataflowOf(plan::ProgramOp op, const fb::ProgramT &program) const {
    auto flow = std::make_unique<fb::DataflowT>();
    flow->offset = plan.arena_bytes;
    DenseMap<Type, int> types;
    for (auto temporary : op.getOps<plan::TemporaryOp>()) {
      const RankedTensorType type = temporary.getType();
      const auto [number, isNew] = types.try_emplace(type, static_cast<int>(types.size()));
      if (isNew)
        append(flow->types) = {
            .dtype = dtypeOf(type), .shape = type.getShape(), .bytes = memory.bytesFor(type)};
      flow->offset = std::min(flow->offset, temporary.getOffset());
      flow->values.emplace_back(number->second, temporary.getFirst(), temporary.getLast(),
                                temporary.getProducer(),
                                sameAs<fb::ValueKind>(temporary.getKind()));
    }
    for (auto reads : op.getOps<plan::ReadsOp>()) {
      const int64_t command = reads.getCommand();
      for (const int64_t producer : reads.getProducers())
        flow->result_reads.emplace_back(command, producer);
      for (auto state : reads.getStates().getAsRange<StringAttr>())
        if (const auto found = states.find(state); found != states.end())
          flow->state_reads.emplace_back(command, found->second);
      for (auto [index, input] : llvm::enumerate(program.inputs))
        if (llvm::is_contained(reads.getInputs().getAsValueRange<StringAttr>(), input->name))
          flow->input_reads.emplace_back(command, index);
    }
    return flow;
  }

  int indexOf(dist::AxisAttr axis) const {
    return static_cast<int>(llvm::find(mesh, axis) - mesh.begin());
  }

  std::unique_ptr<fb::TensorT> tensor(Operation *owner, StringRef name, Type local,
                                      int64_t offset) const {
    auto shaped = cast<ShapedType>(local);
    auto layout =
        dist::Layout::of(owner, RankedTensorType::get(shaped.getShape(), shaped.getElementType()));
    auto result = std::make_unique<fb::TensorT>();
    result->name = name.str();
    result->dtype = dtypeOf(local);
    result->shape = layout.whole.getShape();
    result->offset = offset;
    for (dist::SplitAttr split : layout.splits)
      append(result->splits) = {.axis = indexOf(split.getAxis()),
                                .dim = static_cast<int>(split.getDim()),
                                .size = split.getSize(),
                                .stride = split.getStride()};
    return result;
  }

  template <typename Binding>
  std::unique_ptr<fb::TensorT> boundTensor(Binding op) const {
    return tensor(op, op.getName(), op.getBuffer().getType(), offsetOf(op.getBuffer()));
  }

  fb::LaunchT action(plan::LaunchOp op) const {
    fb::LaunchT launch;
    launch.kernel = kernels.at(op.getKernelAttr().getAttr());
    launch.outputs = static_cast<int>(op.getOutputs());
    size_t each = op.getBuffers().size() / op.getExtents().size();
    for (auto [index, extent] : llvm::enumerate(op.getExtents())) {
      fb::InvocationT &invocation = append(launch.invocations);
      invocation.extent = extent;
      invocation.buffers.reserve(each);
      for (Value buffer : op.getBuffers().slice(index * each, each))
        invocation.buffers.push_back(bufferOf(buffer));
    }
    return launch;
  }

  static fb::CopyT action(plan::CopyOp op) {
    return {.source = bufferOf(op.getSource()), .target = bufferOf(op.getTarget())};
  }

  static fb::SwapInT action(plan::SwapInOp op) {
    const fb::Buffer target = bufferOf(op.getTarget());
    return {.source = {op.getSource(), target.bytes(), 0}, .target = target};
  }

  static fb::SwapOutT action(plan::SwapOutOp op) {
    const fb::Buffer source = bufferOf(op.getSource());
    return {.source = source, .target = {op.getTarget(), source.bytes(), 0}};
  }

  fb::CollectiveT action(plan::CollectiveOp op) const {
    fb::CollectiveT collective;
    collective.kind = sameAs<fb::CollectiveKind>(op.getKind());
    collective.axis = indexOf(op.getAxis());
    collective.reduction = sameAs<fb::Reduction>(op.getReduction().value_or(graph::Reduction::Sum));
    bool sendsToEach = op.getKind() == dist::CollectiveKind::ReduceScatter ||
                       op.getKind() == dist::CollectiveKind::AllToAll;
    for (auto [source, target] : llvm::zip_equal(op.getSources(), op.getTargets())) {
      collective.dtype = dtypeOf(source.getType());
      int64_t elements = cast<ShapedType>(source.getType()).getNumElements();
      collective.transfers.emplace_back(bufferOf(source), bufferOf(target),
                                        elements / (sendsToEach ? op.getAxis().getRanks() : 1));
    }
    return collective;
  }

  static fb::SignalT action(plan::SignalOp op) {
    return {.event = static_cast<int>(op.getEvent())};
  }
  static fb::WaitT action(plan::WaitOp op) { return {.event = static_cast<int>(op.getEvent())}; }

  fb::RepeatT action(plan::RepeatOp op) {
    fb::RepeatT repeat;
    repeat.count = op.getCount();
    repeat.counter = optionalBufferOf(op.getCounter());
    repeat.limit = optionalBufferOf(op.getLimit());
    repeat.body = commandsOf(*op.getBody());
    return repeat;
  }

  fb::IfT action(plan::IfOp op) {
    fb::IfT branch;
    branch.predicate = bufferOf(op.getPredicate());
    branch.unchanged = op.getUnchanged();
    branch.body = commandsOf(*op.getBody());
    return branch;
  }

  fb::CallT action(plan::CallOp op) const {
    fb::CallT call{.procedure = procedures.at(op.getProcedureAttr().getAttr()).number};
    for (auto [index, buffer] : llvm::enumerate(op.getBuffers())) {
      call.offsets.push_back(op.getStart(index));
      call.slots.push_back(bufferOf(buffer).slot());
    }
    call.strides = op.getStrides();
    return call;
  }

  Commands commandsOf(Block &code) {
    Commands commands;
    for (Operation &op : code) {
      llvm::TypeSwitch<Operation *>(&op)
          .Case<plan::LaunchOp, plan::CopyOp, plan::SwapInOp, plan::SwapOutOp, plan::CollectiveOp,
                plan::SignalOp, plan::WaitOp, plan::RepeatOp, plan::IfOp, plan::CallOp>(
              [&](auto known) {
                fb::CommandT &command = append(commands);
                command.action.Set(action(known));
                if constexpr (requires { known.getStream(); })
                  command.stream = sameAs<fb::Stream>(known.getStream());
                describe(&op, command);
              });
    }
    return commands;
  }

  void describe(Operation *op, fb::CommandT &command) {
    if (auto call = dyn_cast<plan::CallOp>(op);
        call && procedures.at(call.getProcedureAttr().getAttr()).isRelative)
      command.module_ = modulePathOf(op);
    if (!doesWork(command))
      return;
    command.phase = sameAs<fb::Phase>(graph::phaseOf(op));
    command.module_ = modulePathOf(op);
    auto [source, isNew] = sources.try_emplace(op->getLoc());
    if (isNew)
      source->second = graph::sourceOf(op->getLoc());
    command.source = source->second;
    if (auto launch = dyn_cast<plan::LaunchOp>(op))
      command.flops = launch.getFlops();
  }

  fb::PlanT &plan;
  Target::Memory memory;
  SmallVector<dist::AxisAttr> mesh;
  DenseMap<StringAttr, int> kernels, states;
  struct Procedure {
    int number = 0;
    /// The modules of its commands are relative to that of a call.
    bool isRelative = false;
  };
  DenseMap<StringAttr, Procedure> procedures;
  /// The layers of a model share their lines.
  DenseMap<Location, std::string> sources;
  /// The offsets of those emitted so far; programs share them.
  std::set<int64_t> literals;
};

/// Lists the modules that commands came from and those that called them, in the order of their
/// first call.
class ModuleLister {
public:
  ModuleLister(ModuleOp module, fb::PlanT &plan) : plan(plan), blocks(module) {}

  void add(Operation *code) {
    code->walk<WalkOrder::PreOrder>([&](Operation *op) {
      SmallVector<graph::ScopeAttr> added;
      graph::ScopeAttr scope = graph::scopeOf(op);
      for (; scope && known.insert(scope.getPath()).second; scope = scope.getParent())
        added.push_back(scope);
      for (graph::ScopeAttr call : llvm::reverse(added)) {
        append(plan.modules) = {.path = call.getPath().str(),
                                .class_name = call.getClassName().str()};
        if (blocks.contains(call))
          blockPaths.insert(call.getPath().str());
      }
      if (auto call = dyn_cast<plan::CallOp>(op))
        if (firstCalls.try_emplace(call.getProcedureAttr().getAttr(), call).second)
          add(symbols.lookupNearestSymbolFrom(call, call.getProcedureAttr()));
    });
  }

  /// By the name of the procedure.
  DenseMap<StringAttr, plan::CallOp> firstCalls;
  std::set<std::string, std::less<>> blockPaths;

private:
  fb::PlanT &plan;
  Blocks blocks;
  SymbolTableCollection symbols;
  DenseSet<StringRef> known;
};

} // namespace

void emitPlan(ModuleOp module, fb::PlanT &plan) {
  plan.arena_bytes = module->getAttrOfType<IntegerAttr>(plan::PlanDialect::kArenaBytes).getInt();
  auto live = module->getAttrOfType<IntegerAttr>(plan::PlanDialect::kLiveBytes);
  int64_t lostBytes = live ? plan.arena_bytes - live.getInt() : 0;
  if (auto span = module->getAttrOfType<DenseI64ArrayAttr>(plan::PlanDialect::kWorkspace))
    plan.workspace = std::make_unique<fb::Span>(span[0], span[1]);
  if (auto bytes = module->getAttrOfType<IntegerAttr>(plan::PlanDialect::kOffloadedBytes))
    plan.offloaded_bytes = bytes.getInt();
  Emitter emitter(module, plan);
  for (graph::StateOp state : module.getOps<graph::StateOp>())
    emitter.emit(state);
  ModuleLister modules(module, plan);
  for (plan::ProgramOp program : module.getOps<plan::ProgramOp>())
    modules.add(program);
  for (plan::ProcedureOp procedure : module.getOps<plan::ProcedureOp>())
    emitter.emit(procedure, modules.firstCalls.lookup(procedure.getSymNameAttr()));
  for (plan::ProgramOp program : module.getOps<plan::ProgramOp>())
    emitter.emit(program);
  formProcedures(plan, modules.blockPaths);
  for (const SlowPath &path : slowPathsOf(module))
    append(plan.slow_paths) = {.cause = path.cause,
                               .module_ = path.module,
                               .source = path.source,
                               .bytes = path.bytes,
                               .flops = path.flops,
                               .launches = path.launches};
  // A device with memory of its own receives the next batch while it computes.
  if (const Target::Memory memory = Target::of(module).memory; !memory.isHost) {
    auto start = static_cast<int64_t>(llvm::alignTo(plan.arena_bytes, memory.alignment));
    plan.staging = std::make_unique<fb::Span>(start, stagingBytes(plan));
    plan.arena_bytes = start + plan.staging->bytes();
  }
  plan.live_bytes = plan.arena_bytes - lostBytes;
}

} // namespace dtc
