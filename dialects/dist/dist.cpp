#include "dialects/dist/dist.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/dist/dist_dialect.cpp.inc"
#include "dialects/dist/dist_enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/dist/dist_attrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/dist/dist_ops.cpp.inc"

namespace dtc::dist {
namespace {

constexpr StringLiteral kPlacement = "dist.placement", kMesh = "dist.mesh", kForced = "dist.forced";
constexpr StringLiteral kWhole = "dist.whole", kSplits = "dist.splits", kPins = "dist.pins";
constexpr StringLiteral kJobs = "dist.jobs";

/// Prints each split once, under an alias, instead of on every op.
struct PlacementAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    if (!isa<SplitAttr, PendingAttr>(attribute))
      return AliasResult::NoAlias;
    name << (isa<SplitAttr>(attribute) ? "split" : "pending");
    return AliasResult::FinalAlias;
  }
};

template <typename Element>
bool isArrayOf(Attribute attribute) {
  auto array = dyn_cast<ArrayAttr>(attribute);
  return array && llvm::all_of(array, llvm::IsaPred<Element>);
}

template <typename Element>
SmallVector<Element> elementsOf(Operation *op, StringRef name) {
  auto array = op->getAttrOfType<ArrayAttr>(name);
  return array ? llvm::to_vector(array.getAsRange<Element>()) : SmallVector<Element>();
}

/// The tensors that a placement on `op` speaks of.
SmallVector<Type> placedTypes(Operation *op) {
  if (auto state = dyn_cast<graph::StateOp>(op))
    return {state.getType()};
  return llvm::to_vector(op->getResultTypes());
}

LogicalResult verifyPlacement(Operation *op, Attribute attribute) {
  auto list = dyn_cast<ArrayAttr>(attribute);
  ArrayRef<Placement> placements = list ? list.getValue() : ArrayRef(attribute);
  SmallVector<Type> types = placedTypes(op);
  if (types.size() != placements.size() || !llvm::all_of(types, llvm::IsaPred<RankedTensorType>) ||
      !llvm::all_of(placements, llvm::IsaPred<ReplicatedAttr, SplitAttr, PendingAttr>))
    return op->emitOpError() << "cannot be placed as " << attribute;
  for (auto [type, placement] : llvm::zip_equal(types, placements))
    if (auto split = dyn_cast<SplitAttr>(placement);
        split && !split.fits(cast<RankedTensorType>(type)))
      return op->emitOpError() << "has a split that does not fit " << type;
  return success();
}

bool arePinsOf(Operation *op, Attribute attribute) {
  auto state = dyn_cast<graph::StateOp>(op);
  auto pins = dyn_cast<DictionaryAttr>(attribute);
  return state && pins && llvm::all_of(pins, [&](NamedAttribute pin) {
           auto dim = dyn_cast<IntegerAttr>(pin.getValue());
           return dim && dim.getInt() >= kNoDim &&
                  dim.getInt() < cast<ShapedType>(state.getType()).getRank();
         });
}

Placement placementOfResult(Operation *op, unsigned result) {
  if (auto reshard = dyn_cast<ReshardOp>(op))
    return reshard.getTo();
  Attribute placement = op->getDiscardableAttr(kPlacement);
  if (auto list = dyn_cast_if_present<ArrayAttr>(placement))
    return list[result];
  return placement ? placement : ReplicatedAttr::get(op->getContext());
}

/// Null if the kind cannot take `input`.
RankedTensorType resultTypeOf(CollectiveKind kind, AxisAttr axis, RankedTensorType input) {
  graph::DimsRef shape = input.getShape();
  if (kind == CollectiveKind::AllReduce)
    return input;
  if (kind == CollectiveKind::AllGather)
    return input.clone(graph::join({{axis.getRanks()}, shape}));
  if (shape.empty() || shape.front() != axis.getRanks())
    return nullptr;
  return kind == CollectiveKind::AllToAll ? input : input.clone(shape.drop_front());
}

} // namespace

void DistDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/dist/dist_attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/dist/dist_ops.cpp.inc"
      >();
  addInterfaces<PlacementAliases>();
}

LogicalResult DistDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Attribute value = attribute.getValue();
  if (name == kPlacement)
    return verifyPlacement(op, value);
  auto type = dyn_cast<TypeAttr>(value);
  if ((name == kMesh && isArrayOf<AxisAttr>(value)) || (name == kForced && isa<UnitAttr>(value)) ||
      (name == kPins && arePinsOf(op, value)) || (name == kSplits && isArrayOf<SplitAttr>(value)) ||
      (name == kJobs && isa<JobsAttr>(value) && isa<graph::StateOp>(op)) ||
      (name == kWhole && type && isa<RankedTensorType>(type.getValue())))
    return success();
  return op->emitOpError() << "has an unknown or malformed attribute '" << name << "'";
}

//===--- Attributes ---===//

LogicalResult AxisAttr::verify(function_ref<InFlightDiagnostic()> error, StringRef, int64_t ranks,
                               int64_t inputDim) {
  if (inputDim < kNoDim)
    return error() << "an axis splits a dimension of the inputs, or -1 for none";
  return ranks >= 1 ? success() : error() << "an axis needs at least one rank";
}

LogicalResult SplitAttr::verify(function_ref<InFlightDiagnostic()> error, AxisAttr, int64_t dim,
                                int64_t size, int64_t stride) {
  if (dim < 0 || size < 1 || stride < 1)
    return error() << "a split needs a dimension, and a positive size and stride";
  return success();
}

SplitAttr SplitAttr::of(AxisAttr axis, graph::DimPart part) {
  int64_t size = part.size % axis.getRanks() == 0 ? axis.getRanks() : part.size;
  return get(axis.getContext(), axis, part.dim, size, part.period() / size);
}

bool SplitAttr::fits(RankedTensorType whole) const {
  return getDim() < whole.getRank() && whole.getDimSize(getDim()) % getPart().period() == 0;
}

RankedTensorType SplitAttr::localType(RankedTensorType whole) const {
  graph::Dims shape(whole.getShape());
  shape[getDim()] = shape[getDim()] / getSize() * getLocalSize();
  return whole.clone(shape);
}

std::optional<int64_t> pinnedDim(graph::StateOp state, StringRef axis) {
  auto pins = state->getAttrOfType<DictionaryAttr>(kPins);
  auto dim = pins ? pins.getAs<IntegerAttr>(axis) : nullptr;
  return dim ? std::optional(dim.getInt()) : std::nullopt;
}

void pinDim(graph::StateOp state, StringRef axis, int64_t dim) {
  NamedAttrList pins(state->getAttrOfType<DictionaryAttr>(kPins));
  pins.set(axis, Builder(state).getI64IntegerAttr(dim));
  state->setAttr(kPins, pins.getDictionary(state.getContext()));
}

JobsAttr jobsOf(graph::StateOp state) { return state->getAttrOfType<JobsAttr>(kJobs); }

void setJobs(graph::StateOp state, JobsAttr jobs) {
  if (jobs)
    state->setAttr(kJobs, jobs);
  else
    state->removeAttr(kJobs);
}

Placement placementOf(Operation *op) { return placementOfResult(op, 0); }

Placement placementOf(Value value) {
  auto result = dyn_cast<OpResult>(value);
  return result ? placementOfResult(result.getOwner(), result.getResultNumber())
                : ReplicatedAttr::get(value.getContext());
}

void setPlacement(Operation *op, ArrayRef<Placement> placements) {
  if (llvm::all_of(placements, llvm::IsaPred<ReplicatedAttr>))
    op->removeDiscardableAttr(kPlacement);
  else if (placements.size() == 1)
    op->setDiscardableAttr(kPlacement, placements.front());
  else
    op->setDiscardableAttr(kPlacement, ArrayAttr::get(op->getContext(), placements));
}

void markForced(Operation *op) { op->setDiscardableAttr(kForced, UnitAttr::get(op->getContext())); }

bool takeForced(Operation *op) { return op->removeDiscardableAttr(kForced) != nullptr; }

SmallVector<AxisAttr> meshOf(ModuleOp module) { return elementsOf<AxisAttr>(module, kMesh); }

void addAxis(ModuleOp module, AxisAttr axis) {
  SmallVector<Attribute> mesh = elementsOf<Attribute>(module, kMesh);
  mesh.insert(mesh.begin(), axis);
  module->setAttr(kMesh, ArrayAttr::get(module.getContext(), mesh));
}

Layout Layout::of(Operation *op, RankedTensorType local) {
  auto whole = op->getAttrOfType<TypeAttr>(kWhole);
  return {whole ? cast<RankedTensorType>(whole.getValue()) : local,
          elementsOf<SplitAttr>(op, kSplits)};
}

void Layout::attachTo(Operation *op) const {
  if (splits.empty())
    return;
  op->setAttr(kWhole, TypeAttr::get(whole));
  op->setAttr(kSplits, ArrayAttr::get(op->getContext(), llvm::to_vector_of<Attribute>(splits)));
}

std::string rankScalarName(AxisAttr axis) { return "rank." + axis.getName().str(); }

//===--- Ops ---===//

/// Whether both tensors have a dimension 0, and equal entries along it.
static bool haveEqualEntries(Value a, Value b) {
  graph::DimsRef first = graph::shapeOf(a), second = graph::shapeOf(b);
  return !first.empty() && !second.empty() && first.drop_front() == second.drop_front();
}

LogicalResult StackOp::verify() {
  int64_t entries = 1;
  for (Value input : getInputs()) {
    if (!haveEqualEntries(input, getResult()))
      return emitOpError() << "cannot take entries of " << input.getType();
    entries += graph::shapeOf(input).front();
  }
  if (getInputs().empty() || graph::shapeOf(getResult()).front() != entries)
    return emitOpError("needs inputs, and one more entry than they have");
  return success();
}

LogicalResult UnstackOp::verify() {
  if (!haveEqualEntries(getInput(), getResult()) || getFirst() < 0 ||
      getFirst() + graph::shapeOf(getResult()).front() >= graph::shapeOf(getInput()).front())
    return emitOpError("must take whole entries from before the blank one");
  return success();
}

LogicalResult ReshardOp::verify() {
  if (failed(verifyPlacement(*this, getFrom())) || failed(verifyPlacement(*this, getTo())))
    return failure();
  if (Placement held = placementOf(getInput()); held != getFrom())
    return emitOpError() << "takes an operand that is placed as " << held;
  return success();
}

void CollectiveOp::build(OpBuilder &b, OperationState &state, CollectiveKind kind,
                         std::optional<graph::Reduction> reduction, AxisAttr axis,
                         ValueRange inputs) {
  auto types = llvm::map_to_vector(
      inputs, [&](Value input) -> Type { return resultTypeOf(kind, axis, graph::typeOf(input)); });
  build(b, state, types, kind,
        reduction ? graph::ReductionAttr::get(b.getContext(), *reduction) : nullptr, axis, inputs);
}

// Collectives share a bucket only after sharding.
SmallVector<graph::Factor, 4> CollectiveOp::getFactors() {
  if (getInputs().size() != 1)
    return {};
  graph::DimsRef input = graph::shapeOf(getOperand(0));
  int64_t first =
      getKind() == CollectiveKind::ReduceScatter || getKind() == CollectiveKind::AllToAll ? 1 : 0;
  int64_t shift = graph::typeOf(getResult(0)).getRank() - std::ssize(input);
  SmallVector<graph::Factor, 4> factors;
  for (int64_t dim : graph::range(first, std::ssize(input)))
    factors.push_back({{{0, dim}, {1, dim + shift}}, input[dim]});
  return factors;
}

// The other kinds are linear too, but a sum should be done before its tensor grows.
bool CollectiveOp::carriesPendingSum(ArrayRef<bool> pending) {
  return getReduction() == graph::Reduction::Sum && !llvm::is_contained(pending, false);
}

LogicalResult CollectiveOp::verify() {
  bool reduces =
      getKind() == CollectiveKind::AllReduce || getKind() == CollectiveKind::ReduceScatter;
  if (reduces != getReduction().has_value())
    return emitOpError(reduces ? "needs a reduction" : "takes no reduction");
  if (getInputs().empty() || getInputs().size() != getNumResults())
    return emitOpError("needs inputs, and one result for each");
  for (auto [input, result] : llvm::zip_equal(getInputs(), getResults())) {
    RankedTensorType type = graph::typeOf(input);
    if (type.getElementType() != graph::typeOf(getInputs().front()).getElementType())
      return emitOpError("needs tensors of one element type");
    if (resultTypeOf(getKind(), getAxis(), type) != result.getType())
      return emitOpError() << "cannot make " << result.getType() << " of " << type << " on "
                           << getAxis().getRanks() << " ranks";
  }
  return success();
}

} // namespace dtc::dist
