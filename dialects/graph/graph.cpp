#include "dialects/graph/graph.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/graph/graph_dialect.cpp.inc"
#include "dialects/graph/graph_enums.cpp.inc"
#include "dialects/graph/graph_interfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/graph_attrs.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/graph/graph_ops.cpp.inc"

namespace dtc::graph {
namespace {

/// Prints each scope once, under an alias, instead of inside every location.
struct ScopeAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &name) const override {
    if (!isa<ScopeAttr>(attribute))
      return AliasResult::NoAlias;
    name << "scope";
    return AliasResult::FinalAlias;
  }
};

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
  addInterfaces<ScopeAliases>();
}

} // namespace dtc::graph
