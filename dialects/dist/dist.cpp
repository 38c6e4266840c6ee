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

constexpr StringLiteral kPlacement = "dist.placement", kMesh = "dist.mesh";
constexpr StringLiteral kWhole = "dist.whole", kSplits = "dist.splits";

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

/// The tensor that a placement on `op` speaks of, or null.
RankedTensorType placedType(Operation *op) {
  if (auto state = dyn_cast<graph::StateOp>(op))
    return cast<RankedTensorType>(state.getType());
  return op->getNumResults() == 1 ? dyn_cast<RankedTensorType>(op->getResultTypes()[0]) : nullptr;
}

LogicalResult verifyPlacement(Operation *op, Placement placement) {
  RankedTensorType type = placedType(op);
  if (!type || !isa<ReplicatedAttr, SplitAttr, PendingAttr>(placement))
    return op->emitOpError() << "cannot be placed as " << placement;
  if (auto split = dyn_cast<SplitAttr>(placement); split && !split.fits(type))
    return op->emitOpError() << "has a split that does not fit " << type;
  return success();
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
  if ((name == kMesh && isArrayOf<AxisAttr>(value)) ||
      (name == kSplits && isArrayOf<SplitAttr>(value)) ||
      (name == kWhole && type && isa<RankedTensorType>(type.getValue())))
    return success();
  return op->emitOpError() << "has an unknown or malformed attribute '" << name << "'";
}

//===--- Attributes ---===//

LogicalResult AxisAttr::verify(function_ref<InFlightDiagnostic()> error, StringRef, int64_t ranks) {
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

Placement placementOf(Operation *op) {
  if (auto reshard = dyn_cast<ReshardOp>(op))
    return reshard.getTo();
  Attribute placement = op->getDiscardableAttr(kPlacement);
  return placement ? placement : ReplicatedAttr::get(op->getContext());
}

void setPlacement(Operation *op, Placement placement) {
  if (isa<ReplicatedAttr>(placement))
    op->removeDiscardableAttr(kPlacement);
  else
    op->setDiscardableAttr(kPlacement, placement);
}

SmallVector<AxisAttr> meshOf(ModuleOp module) { return elementsOf<AxisAttr>(module, kMesh); }

void appendAxis(ModuleOp module, AxisAttr axis) {
  SmallVector<Attribute> mesh = elementsOf<Attribute>(module, kMesh);
  mesh.push_back(axis);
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

LogicalResult ReshardOp::verify() {
  if (failed(verifyPlacement(*this, getFrom())) || failed(verifyPlacement(*this, getTo())))
    return failure();
  Operation *source = getInput().getDefiningOp();
  if (source && placementOf(source) != getFrom())
    return emitOpError() << "takes an operand that is placed as " << placementOf(source);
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
