#include "dialects/graph/graph.h"

#include "dialects/graph/casts.h"
#include "dialects/graph/program_syntax.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/graph/graph_dialect.cpp.inc"
#include "dialects/graph/graph_enums.cpp.inc"
#include "dialects/graph/graph_interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/graph_attrs.cpp.inc"

namespace dtc::graph {

ParseResult parseNameAndKind(OpAsmParser &parser, StringAttr &name, ProgramKindAttr &kind) {
  SMLoc start = parser.getCurrentLocation();
  if (parser.parseAttribute(name, parser.getBuilder().getNoneType()))
    return failure();
  StringRef spelling = name.getValue();
  if (succeeded(parser.parseOptionalKeyword("kind")) && parser.parseKeyword(&spelling))
    return failure();
  std::optional<ProgramKind> known = symbolizeProgramKind(spelling);
  if (!known)
    return parser.emitError(start) << "needs `kind init`, `kind train` or `kind evaluate`";
  kind = ProgramKindAttr::get(parser.getContext(), *known);
  return success();
}

void printNameAndKind(OpAsmPrinter &printer, Operation *, StringAttr name, ProgramKindAttr kind) {
  printer << name;
  if (StringRef spelling = stringifyProgramKind(kind.getValue()); name != spelling)
    printer << " kind " << spelling;
}

} // namespace dtc::graph

#define GET_OP_CLASSES
#include "dialects/graph/graph_ops.cpp.inc"

namespace dtc::graph {
namespace {

/// Prints each scope and each origin once, under an alias. That of an origin names its phase.
struct OriginAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    if (!isa<ScopeAttr, OriginAttr>(attribute))
      return AliasResult::NoAlias;
    auto origin = dyn_cast<OriginAttr>(attribute);
    name << (origin ? stringifyPhase(origin.getPhase()) : "scope");
    return AliasResult::FinalAlias;
  }
};

LogicalResult verifyAllHaveOrigins(ProgramOp program) {
  const WalkResult result = program.getCode().walk([](Operation *op) -> WalkResult {
    if (originOf(op).attribute())
      return WalkResult::advance();
    return op->emitOpError() << "has no phase: it lacks " << kOrigin << ", which its program has";
  });
  return failure(result.wasInterrupted());
}

} // namespace

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/graph/graph_attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/graph_ops.cpp.inc"
      >();
  addInterfaces<OriginAliases>();
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kKeepsF32 && isa<UnitAttr>(attribute.getValue()))
    return success();
  if (attribute.getName() != kOrigin || !isa<OriginAttr>(attribute.getValue()))
    return op->emitOpError() << "cannot have " << attribute.getName().getValue() << " = "
                             << attribute.getValue();
  auto program = dyn_cast<ProgramOp>(op);
  return program ? verifyAllHaveOrigins(program) : success();
}

} // namespace dtc::graph
