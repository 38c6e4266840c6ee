#include "frontends/lang/eval/trace.h"

#include "dialects/graph/origin.h"
#include "dialects/graph/random.h"
#include "dialects/graph/scan_builder.h"
#include "frontends/lang/eval/copy_ops.h"

namespace dtc::lang {

Trace::Trace(Kind kind, Setup &setup, graph::Builder &b, std::string name, bool training)
    : kind(kind), training(training), setup(setup), b(b), name(std::move(name)) {}

graph::Builder &Trace::builderAt(const Position &position) {
  constexpr int64_t kMaxUses = 750'000;
  if (++uses > kMaxUses)
    throw Error("this unrolls too far: one pass makes or uses tensors at most {} times; is a loop "
                "endless?",
                kMaxUses);
  if (kind == Kind::Call || !position.file)
    return b;
  std::optional<graph::Origin> &origin =
      origins[{position.file, position.offset, calls.back().scope}];
  if (!origin) {
    auto source = mlir::FileLineColLoc::get(b.getContext(), position.file->path, position.line(),
                                            position.column());
    graph::Phase phase = kind == Kind::Update ? graph::Phase::Update : graph::Phase::Forward;
    origin = graph::Origin(source, phase, calls.back().scope);
  }
  b.setOrigin(*origin);
  return b;
}

mlir::Value Trace::adopt(mlir::Value value) {
  if (value.getParentBlock() == b.getBlock())
    return value;
  if (mlir::isa_and_present<graph::ScanOp>(value.getParentBlock()->getParentOp()))
    throw Error("this tensor belongs to one step of a scan; the cell must return it, as a part of "
                "the state or of the output");
  if (value.getParentBlock() != &setup.ops)
    throw Error("this tensor comes from another pass; keep what must last in a Buffer");
  return copyOps(b, value, copies, [&](mlir::Operation *op) -> mlir::Value {
    auto *draw = setup.draws.find(op);
    if (draw == setup.draws.end())
      return nullptr;
    return graph::randomStream(b, draw->second.key, /*dependsOnStep=*/false);
  });
}

mlir::Value Trace::read(State &state) {
  if (kind == Kind::Setup)
    return state.initial;
  if (state.names.empty())
    throw Error("this {} has no name, since no attribute of the model leads to it",
                typeName(&state));
  if (mlir::Value latest = assigned.lookup(&state))
    return latest;
  mlir::Value &value = reads[&state];
  if (!value && state.kind == State::Kind::Carried)
    throw Error("carried state has a value only in the model's forward pass");
  if (!value)
    value = graph::ReadOp::create(b, state.initial.getType(), state.names.front());
  return value;
}

void Trace::receive(State &state, mlir::Value value) {
  reads[&state] = value;
  state.type = value.getType();
}

void Trace::assign(State &state, mlir::Value value) {
  if (!scans.empty())
    throw Error("the cell of a scan cannot change a {}; make it a part of the scan's state",
                typeName(&state));
  if (kind == Kind::Setup) {
    state.initial = value;
    return;
  }
  if (state.isParameter())
    throw Error("only the optimizer changes a parameter once the model is built");
  if (!training && state.kind == State::Kind::Buffer)
    throw Error("evaluation cannot change a buffer; put this under 'if training:'");
  read(state);
  assigned[&state] = graph::map(graph::Function::Detach, {{b, value}});
}

void Trace::writeBuffers() {
  for (auto [state, value] : assigned)
    if (state->kind == State::Kind::Buffer) {
      graph::Builder at(graph::originOf(value), b);
      graph::WriteOp::create(at, state->names.front(), value);
    }
}

void Trace::enter(Module &module) {
  Call call = {&module, calls.back().scope, calls.back().named};
  if (module.path) {
    call.scope = graph::ScopeAttr::get(b.getContext(), *module.path, module.className(),
                                       callCounts[&module]++, call.scope);
    call.named = calls.size();
  }
  calls.push_back(call);
}

graph::Tensor Trace::newStream() {
  graph::Tensor stream = newStreamOfPass();
  for (graph::ScanBuilder *scan : scans)
    stream = stream.wrap(scan->slice(graph::streamsOfSteps(stream, scan->steps)));
  return stream;
}

graph::Tensor Trace::newStreamOfPass() {
  if (kind == Kind::Setup) {
    graph::Tensor standIn = graph::runtimeScalar(b, "stream", b.getI64Type());
    setup.draws[standIn.value().getDefiningOp()] = {calls.back().module,
                                                    fmt::format("#{}", setup.draws.size())};
    return standIn;
  }
  Call &call = calls[calls.back().named];
  std::string caller =
      call.scope ? fmt::format("{}#{}", call.scope.getPath().str(), call.scope.getCall()) : name;
  return graph::randomStream(b, fmt::format("{}/{}", caller, call.draws++),
                             /*dependsOnStep=*/training);
}

mlir::Value Trace::declareSlot(const std::string &slot, mlir::Value first) {
  if (!scans.empty())
    throw Error("the state '{}' cannot be declared in the cell of a scan", slot);
  std::string state = stateName(slot);
  if (llvm::is_contained(llvm::map_range(slots, std::mem_fn(&Slot::state)), state))
    throw Error("the state '{}' is declared twice for one parameter", slot);
  slots.push_back({state, first});
  return graph::ReadOp::create(b, first.getType(), state);
}

} // namespace dtc::lang
