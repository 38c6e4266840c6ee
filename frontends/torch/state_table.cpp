#include "frontends/torch/state_table.h"

#include "frontends/torch/archive/overlaps.h"
#include "frontends/torch/forward_pass.h"
#include "support/error.h"

using namespace mlir;
using namespace dtc::graph;

namespace dtc::torch {
namespace {

using Kind = Program::Kind;

bool holdsState(const Archive &archive, const Program::Input &input) {
  return input.kind != Kind::Data && archive.tensors.at(input.name).spec.elements() > 0;
}

void requireValues(const Archive &archive, const Program::Input &input, bool hasWeightsFile) {
  if (archive.tensors.at(input.name).fileOffset || (input.isPersistent && hasWeightsFile))
    return;
  throw InputError(
      "{}: '{}' has no values, as after an export on the meta device; {}", archive.path, input.name,
      input.isPersistent ? "set model.weights, or export the model on the CPU"
                         : "no weights file holds such a constant, so make it on the CPU");
}

bool isTrained(const Program::Input &input, const StoredTensor &tensor) {
  return input.kind == Kind::Parameter && tensor.requiresGrad && isFloat(tensor.spec.dtype);
}

StateOp createState(const Archive &archive, const Program::Input &input, const std::string &name,
                    ProgramOp init) {
  const StoredTensor &tensor = archive.tensors.at(input.name);
  graph::Builder b(Origin(UnknownLoc::get(init.getContext())), init);
  ArrayAttr pieces;
  if (tensor.fileOffset)
    pieces = b.getArrayAttr(PieceAttr::get(b.getContext(), archive.path, archive.fileBytes,
                                           *tensor.fileOffset, nameOf(tensor.spec.dtype),
                                           b.getDenseI64ArrayAttr(tensor.strides),
                                           b.getDenseI64ArrayAttr(Dims(tensor.strides.size(), 0)),
                                           b.getDenseI64ArrayAttr(tensor.spec.shape)));
  Role role = input.kind == Kind::Parameter ? Role::Parameter
              : input.isPersistent          ? Role::Buffer
                                            : Role::Constant;
  TensorSpec spec{workingType(tensor.spec.dtype), tensor.spec.shape};
  if (spec.elements() > (int64_t{1} << 48))
    throw InputError("{}: '{}' is {}, which no machine holds", archive.path, name, spec.str());
  return StateOp::create(b, name, role, tensorTypeOf(b.getContext(), spec),
                         isTrained(input, tensor),
                         /*aliases=*/ArrayAttr(), pieces);
}

void addAlias(StateOp state, const std::string &name) {
  SmallVector<Attribute> aliases;
  if (state.getAliases())
    llvm::append_range(aliases, state.getAliasesAttr());
  aliases.push_back(StringAttr::get(state.getContext(), name));
  state.setAliasesAttr(ArrayAttr::get(state.getContext(), aliases));
}

} // namespace

void StateTable::declare(const Archive &archive, ProgramOp init, bool hasWeightsFile) {
  std::multimap<int64_t, const Program::Input *> byOffset;
  llvm::StringMap<StateOp> recordedTies;
  overlaps = findOverlaps(archive);
  for (const Program::Input &input : archive.program.inputs) {
    if (!holdsState(archive, input) || find(archive, input.name))
      continue;
    requireValues(archive, input, hasWeightsFile);
    const StoredTensor &tensor = archive.tensors.at(input.name);
    StateOp tied = recordedTies.lookup(tensor.tiedTo);
    for (auto [offset, other] :
         llvm::make_range(byOffset.equal_range(tensor.fileOffset.value_or(-1))))
      if (archive.tensors.at(other->name).isSameAs(tensor))
        tied = find(archive, other->name);
    // A constant that is a weight under another name must not be saved under that name.
    if (tied && input.isPersistent && tied.getRole() == Role::Constant)
      tied = nullptr;
    if (tied && input.isPersistent)
      addAlias(tied, input.name);
    if (tied && tied.getRole() == Role::Parameter && isTrained(input, tensor))
      tied.setTrainable(true);
    states[{&archive, input.name}] = tied ? tied : createState(archive, input, input.name, init);
    if (!tensor.tiedTo.empty())
      recordedTies[tensor.tiedTo] = find(archive, input.name);
    if (tensor.fileOffset && !tied)
      byOffset.emplace(*tensor.fileOffset, &input);
  }
}

void StateTable::declareForEvaluation(const Archive &archive, const Archive &trained,
                                      ProgramOp init) {
  for (const Program::Input &input : archive.program.inputs) {
    if (!holdsState(archive, input) || find(archive, input.name))
      continue;
    // Constants are numbered as the tracer meets them, so between files equal names mean nothing.
    bool isForeign = input.kind == Kind::Constant && archive.path != trained.path;
    StateOp state = isForeign ? nullptr : find(trained, input.name);
    const TensorSpec &spec = archive.tensors.at(input.name).spec;
    bool fits = state && specOf(state.getType()).shape == spec.shape;
    if (input.isPersistent && !fits)
      throw InputError("{}: '{}' is {}, but {} has {}; export both from one model", archive.path,
                       input.name, spec.str(), trained.path,
                       state ? specOf(state.getType()).str() : "no such tensor");
    if (!fits) {
      requireValues(archive, input, /*hasWeightsFile=*/false);
      state = createState(archive, input, "evaluate/" + input.name, init);
    }
    states[{&archive, input.name}] = state;
  }
}

void StateTable::requireOwnMemory(const Archive &trained, StateOp state) const {
  if (auto other = overlaps.find(state.getSymName().str()); other != overlaps.end())
    throw InputError("{}: '{}' and '{}' share memory, but are laid out differently; keep one "
                     "tensor, and take the view of it in forward",
                     trained.path, other->first, other->second);
}

StateOp StateTable::find(const Archive &archive, const std::string &name) const {
  auto found = states.find({&archive, name});
  return found == states.end() ? nullptr : found->second;
}

} // namespace dtc::torch
