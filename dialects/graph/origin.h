// Where each op comes from: the phase of the step, the module that was running, and the user's
// line.
//
// The phase and the module are the op's attribute `graph.origin`, and passes decide by them. The
// line is the op's location, which serves only messages and reports. An op that replaces another
// inherits all three, so they reach the commands of the plan:
//
//   Builder b(originOf(op), op);
//   Tensor square = Tensor(b, x) * Tensor(b, x);  // Has the phase, the module and the line of
//   `op`.
#pragma once

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpDefinition.h"

#include <concepts>

#include "dialects/graph/graph_enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/graph_attrs.h.inc"

namespace dtc::graph {

inline constexpr llvm::StringLiteral kOrigin = "graph.origin";

class Origin {
public:
  /// `scope` is null outside the model's modules.
  Origin(mlir::Location location, Phase phase, ScopeAttr scope = nullptr);
  /// Without an attribute, it suits what is in no program, such as a state or a kernel. It counts
  /// as the forward pass, outside any module.
  explicit Origin(mlir::Location location, OriginAttr attribute = nullptr)
      : place(location), attr(attribute) {}

  mlir::Location location() const { return place; }
  OriginAttr attribute() const { return attr; }
  Phase phase() const { return attr ? attr.getPhase() : Phase::Forward; }
  /// The innermost call of a module, or null.
  ScopeAttr scope() const { return attr ? attr.getScope() : nullptr; }
  Purpose purpose() const { return attr ? attr.getPurpose() : Purpose::None; }

  Origin withPhase(Phase other) const { return with(other, purpose(), scope()); }
  Origin withScope(ScopeAttr other) const { return with(phase(), purpose(), other); }
  Origin withPurpose(Purpose other) const { return with(phase(), other, scope()); }

  bool operator==(const Origin &) const = default;

private:
  Origin with(Phase newPhase, Purpose newPurpose, ScopeAttr newScope) const;

  mlir::Location place;
  OriginAttr attr;
};

Origin originOf(mlir::Operation *op);
/// That of the op that defines it.
Origin originOf(mlir::Value value);
void setOrigin(mlir::Operation *op, Origin origin);

inline Phase phaseOf(mlir::Operation *op) { return originOf(op).phase(); }
inline Phase phaseOf(mlir::Value value) { return originOf(value).phase(); }
inline ScopeAttr scopeOf(mlir::Operation *op) { return originOf(op).scope(); }

// An op with one result converts both to an Operation * and to a Value. These settle the tie.
template <std::derived_from<mlir::OpState> Op>
Origin originOf(Op op) {
  return originOf(op.getOperation());
}
template <std::derived_from<mlir::OpState> Op>
Phase phaseOf(Op op) {
  return phaseOf(op.getOperation());
}

/// "file:line:column", or empty.
std::string sourceOf(mlir::Location location);

/// Whether two ops have the same name, attributes and result types. Their operands, regions and
/// origins may differ.
bool isSameComputation(mlir::Operation *a, mlir::Operation *b);
/// Equal for ops that are the same computation.
llvm::hash_code hashComputation(mlir::Operation *op);
/// All the op's attributes, but for its origin.
mlir::DictionaryAttr attributesButOrigin(mlir::Operation *op);

/// Holds an insertion point, and the origin that each op created there gets.
class Builder : public mlir::ImplicitLocOpBuilder, private mlir::OpBuilder::Listener {
public:
  /// `where` are the arguments of an OpBuilder: the op to insert before, a block and a place in it,
  /// a context, or another builder such as a rewriter, whose listener still hears of new ops.
  template <typename... Where>
  Builder(Origin origin, Where &&...where)
      : ImplicitLocOpBuilder(origin.location(), std::forward<Where>(where)...), current(origin) {
    startListening(where...);
  }
  Builder(const Builder &other) : Builder(other.current, other) {}
  Builder &operator=(const Builder &) = delete;

  static Builder atBlockBegin(Origin origin, mlir::Block *block) {
    return {origin, origin.location().getContext(), block, block->begin()};
  }
  static Builder atBlockEnd(Origin origin, mlir::Block *block) {
    return {origin, origin.location().getContext(), block, block->end()};
  }

  Origin getOrigin() const { return current; }
  void setOrigin(Origin origin);
  /// A new location alone would leave the phase of the old one behind. Use `setOrigin`.
  void setLoc(mlir::Location) = delete;
  void setListener(mlir::OpBuilder::Listener *other) { next = other; }

  /// A clone keeps its own origin.
  mlir::Operation *clone(mlir::Operation &op);
  mlir::Operation *clone(mlir::Operation &op, mlir::IRMapping &mapping);

private:
  /// Unlike OpBuilder's constructors, it takes a block that is not yet in a region.
  Builder(Origin origin, mlir::MLIRContext *context, mlir::Block *block, mlir::Block::iterator at)
      : Builder(origin, context) {
    setInsertionPoint(block, at);
  }

  void startListening(const Builder &other) {
    next = other.next;
    listener = this;
  }
  template <typename... Where>
  void startListening(const Where &...) {
    next = std::exchange(listener, static_cast<mlir::OpBuilder::Listener *>(this));
  }

  void notifyOperationInserted(mlir::Operation *op, InsertPoint previous) override;
  void notifyBlockInserted(mlir::Block *block, mlir::Region *previous,
                           mlir::Region::iterator at) override;

  Origin current;
  /// A dictionary of nothing but the current origin, which most ops share. It is made on demand.
  mlir::DictionaryAttr stamp;
  mlir::OpBuilder::Listener *next = nullptr;
  bool isCloning = false;
};

} // namespace dtc::graph
