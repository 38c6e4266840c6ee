#include "dialects/graph/origin.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

#include <fmt/core.h>

using namespace mlir;

namespace dtc::graph {
namespace {

// Passes ask for origins all the time, so the attribute is found by its type and not by its name.
bool isOrigin(NamedAttribute attribute) { return isa<OriginAttr>(attribute.getValue()); }

/// The attributes that are neither properties of the op nor its origin.
auto otherAttributesOf(Operation *op) {
  return llvm::make_filter_range(op->getRawDictionaryAttrs().getValue(),
                                 [](NamedAttribute attribute) { return !isOrigin(attribute); });
}

} // namespace

Origin::Origin(Location location, Phase phase, ScopeAttr scope)
    : Origin(location, OriginAttr::get(location.getContext(), phase, Purpose::None, scope)) {}

Origin Origin::with(Phase newPhase, Purpose newPurpose, ScopeAttr newScope) const {
  if (newPhase == phase() && newPurpose == purpose() && newScope == scope())
    return *this;
  return Origin(place, OriginAttr::get(place.getContext(), newPhase, newPurpose, newScope));
}

Origin originOf(Operation *op) {
  for (NamedAttribute attribute : op->getRawDictionaryAttrs())
    if (isOrigin(attribute))
      return Origin(op->getLoc(), cast<OriginAttr>(attribute.getValue()));
  return Origin(op->getLoc());
}

Origin originOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    op = value.getParentBlock()->getParentOp();
  return op ? originOf(op) : Origin(value.getLoc());
}

void setOrigin(Operation *op, Origin origin) {
  op->setLoc(origin.location());
  if (origin.attribute())
    op->setDiscardableAttr(kOrigin, origin.attribute());
  else
    op->removeDiscardableAttr(kOrigin);
}

std::string sourceOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return {};
  return fmt::format("{}:{}:{}", place.getFilename().str(), place.getLine(), place.getColumn());
}

bool isSameComputation(Operation *a, Operation *b) {
  return a->getName() == b->getName() && llvm::equal(a->getResultTypes(), b->getResultTypes()) &&
         a->getName().compareOpProperties(a->getPropertiesStorage(), b->getPropertiesStorage()) &&
         llvm::equal(otherAttributesOf(a), otherAttributesOf(b));
}

llvm::hash_code hashComputation(Operation *op) {
  llvm::hash_code hash = llvm::hash_combine(op->getName(), op->hashProperties());
  for (Type type : op->getResultTypes())
    hash = llvm::hash_combine(hash, type);
  for (NamedAttribute attribute : otherAttributesOf(op))
    hash = llvm::hash_combine(hash, attribute.getName(), attribute.getValue());
  return hash;
}

DictionaryAttr attributesButOrigin(Operation *op) {
  NamedAttrList attributes = op->getAttrDictionary();
  attributes.erase(kOrigin);
  return attributes.getDictionary(op->getContext());
}

void Builder::setOrigin(Origin origin) {
  if (origin.attribute() != current.attribute())
    stamp = nullptr;
  current = origin;
  ImplicitLocOpBuilder::setLoc(origin.location());
}

Operation *Builder::clone(Operation &op) {
  IRMapping mapping;
  return clone(op, mapping);
}

Operation *Builder::clone(Operation &op, IRMapping &mapping) {
  const llvm::SaveAndRestore cloning(isCloning, true);
  return OpBuilder::clone(op, mapping);
}

void Builder::notifyOperationInserted(Operation *op, InsertPoint previous) {
  if (current.attribute() && !isCloning && !previous.isSet()) {
    if (op->getRawDictionaryAttrs().empty()) {
      if (!stamp)
        stamp = getDictionaryAttr(getNamedAttr(kOrigin, current.attribute()));
      op->setDiscardableAttrs(stamp);
    } else if (!originOf(op).attribute()) {
      op->setDiscardableAttr(kOrigin, current.attribute());
    }
  }
  if (next)
    next->notifyOperationInserted(op, previous);
}

void Builder::notifyBlockInserted(Block *block, Region *previous, Region::iterator at) {
  if (next)
    next->notifyBlockInserted(block, previous, at);
}

} // namespace dtc::graph
