#include "compiler/emit/emit.h"

#include "compiler/buffers/arena.h"
#include "compiler/emit/members.h"
#include "compiler/target/slow_paths.h"
#include "dialects/graph/origin.h"
#include "dialects/kernel/kernel.h"
#include "dialects/plan/plan.h"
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

/// The schema's enumerations have the numbers of the dialects'.
template <typename To, typename From>
To sameAs(From from) {
  return static_cast<To>(from);
}

fb::DType dtypeOf(Type shaped) { return sameAs<fb::DType>(graph::specOf(shaped).dtype); }

int64_t offsetOf(Value buffer) { return buffer.getDefiningOp<plan::BufferOp>().getOffset(); }

fb::Span spanOf(Value buffer) {
  return {offsetOf(buffer), buffer.getDefiningOp<plan::BufferOp>().getBytes()};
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
    fb::StateT &state = append(plan.state);
    state.tensor = tensor(op, op.getSymName(), op.getType(),
                          op->getAttrOfType<IntegerAttr>(plan::PlanDialect::kOffset).getInt());
    state.role = sameAs<fb::Role>(op.getRole());
    state.trainable = op.getTrainable();
    state.offloaded = op->hasAttr(plan::PlanDialect::kOffloaded);
    if (ArrayAttr aliases = op.getAliasesAttr())
      for (StringRef alias : aliases.getAsValueRange<StringAttr>())
        state.aliases.push_back(alias.str());
    if (ArrayAttr pieces = op.getPiecesAttr())
      for (auto piece : pieces.getAsRange<graph::PieceAttr>())
        append(state.pieces) = {
            .path = piece.getPath().str(),
            .file_bytes = piece.getFileBytes(),
            .file_offset = piece.getFileOffset(),
            .dtype = sameAs<fb::DType>(parseDType(piece.getDtype()).value_or(DType::F32)),
            .strides = piece.getStrides().asArrayRef(),
            .start = piece.getStart().asArrayRef(),
            .shape = piece.getShape().asArrayRef()};
    if (ArrayAttr members = op.getMembersAttr()) {
      std::vector<std::string> names(members.getAsValueRange<StringAttr>().begin(),
                                     members.getAsValueRange<StringAttr>().end());
      auto states = membersOf(state, names, Mesh::of(plan));
      plan.state.pop_back();
      llvm::move(states, std::back_inserter(plan.state));
    }
  }

  std::unique_ptr<fb::ProgramT> emit(plan::ProgramOp op) {
    auto program = std::make_unique<fb::ProgramT>();
    program->batch_size = op.getBatchSize();
    program->micro_batches = op.getMicroBatches();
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
    for (auto temporary : op.getOps<plan::TemporaryOp>())
      append(program->temporaries) = {.offset = temporary.getOffset(),
                                      .bytes = memory.bytesFor(temporary.getType()),
                                      .dtype = dtypeOf(temporary.getType()),
                                      .shape = temporary.getType().getShape(),
                                      .first = temporary.getFirst(),
                                      .last = temporary.getLast()};
    return program;
  }

private:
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
    size_t perCall = op.getBuffers().size() / op.getExtents().size();
    for (auto [index, extent] : llvm::enumerate(op.getExtents())) {
      fb::CallT &call = append(launch.calls);
      call.extent = extent;
      for (Value buffer : op.getBuffers().slice(index * perCall, perCall))
        call.buffers.push_back(spanOf(buffer));
    }
    return launch;
  }

  static fb::CopyT action(plan::CopyOp op) {
    fb::CopyT copy;
    copy.source = std::make_unique<fb::Span>(spanOf(op.getSource()));
    copy.target = std::make_unique<fb::Span>(spanOf(op.getTarget()));
    return copy;
  }

  static fb::FetchT action(plan::FetchOp op) {
    fb::FetchT fetch;
    fetch.source = op.getSource();
    fetch.target = std::make_unique<fb::Span>(spanOf(op.getTarget()));
    return fetch;
  }

  static fb::StashT action(plan::StashOp op) {
    fb::StashT stash;
    stash.source = std::make_unique<fb::Span>(spanOf(op.getSource()));
    stash.target = op.getTarget();
    return stash;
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
      collective.transfers.emplace_back(offsetOf(source), offsetOf(target),
                                        elements / (sendsToEach ? op.getAxis().getRanks() : 1));
    }
    return collective;
  }

  static fb::SignalT action(plan::SignalOp op) {
    return {.event = static_cast<int>(op.getEvent())};
  }
  static fb::WaitT action(plan::WaitOp op) { return {.event = static_cast<int>(op.getEvent())}; }

  fb::RepeatT action(plan::RepeatOp op) const {
    fb::RepeatT repeat;
    repeat.count = op.getCount();
    repeat.counter = offsetOf(op.getCounter());
    if (op.getLimit())
      repeat.limit = offsetOf(op.getLimit());
    repeat.body = commandsOf(*op.getBody());
    return repeat;
  }

  fb::IfT action(plan::IfOp op) const {
    fb::IfT branch;
    branch.predicate = offsetOf(op.getPredicate());
    branch.unchanged = op.getUnchanged();
    branch.body = commandsOf(*op.getBody());
    return branch;
  }

  std::vector<std::unique_ptr<fb::CommandT>> commandsOf(Block &code) const {
    std::vector<std::unique_ptr<fb::CommandT>> commands;
    for (Operation &op : code) {
      llvm::TypeSwitch<Operation *>(&op)
          .Case<plan::LaunchOp, plan::CopyOp, plan::FetchOp, plan::StashOp, plan::CollectiveOp,
                plan::SignalOp, plan::WaitOp, plan::RepeatOp, plan::IfOp>([&](auto known) {
            fb::CommandT &command = append(commands);
            command.action.Set(action(known));
            if constexpr (requires { known.getStream(); })
              command.stream = sameAs<fb::Stream>(known.getStream());
            describe(&op, command);
          });
    }
    return commands;
  }

  static void describe(Operation *op, fb::CommandT &command) {
    command.phase = sameAs<fb::Phase>(graph::phaseOf(op));
    command.source = graph::sourceOf(op->getLoc());
    if (graph::ScopeAttr scope = graph::scopeOf(op))
      command.module_ = scope.getPath().str();
    if (auto launch = dyn_cast<plan::LaunchOp>(op))
      command.flops = launch.getFlops();
  }

  fb::PlanT &plan;
  Target::Memory memory;
  SmallVector<dist::AxisAttr> mesh;
  DenseMap<StringAttr, int> kernels;
  /// The offsets of those emitted so far; programs share them.
  std::set<int64_t> literals;
};

/// The modules that commands came from and those that called them, in the order of their first
/// call.
void emitModules(ModuleOp module, fb::PlanT &plan) {
  DenseSet<StringRef> known;
  module.walk([&](Operation *op) {
    // Layers share their kernels' definitions, which stand in no order.
    if (!op->getParentOfType<plan::ProgramOp>())
      return;
    SmallVector<graph::ScopeAttr> added;
    graph::ScopeAttr scope = graph::scopeOf(op);
    for (; scope && known.insert(scope.getPath()).second; scope = scope.getParent())
      added.push_back(scope);
    for (graph::ScopeAttr call : llvm::reverse(added))
      append(plan.modules) = {.path = call.getPath().str(),
                              .class_name = call.getClassName().str()};
  });
}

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
  for (plan::ProgramOp program : module.getOps<plan::ProgramOp>()) {
    StringRef name = program.getName();
    (name == "init"    ? plan.init
     : name == "train" ? plan.train
                       : plan.evaluate) = emitter.emit(program);
  }
  emitModules(module, plan);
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
    plan.landing = std::make_unique<fb::Span>(start, landingBytes(plan));
    plan.arena_bytes = start + plan.landing->bytes();
  }
  plan.live_bytes = plan.arena_bytes - lostBytes;
}

} // namespace dtc
