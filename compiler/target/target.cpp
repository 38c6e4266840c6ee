#include "compiler/target/descriptions.h"
#include "dialects/graph/graph.h"
#include "support/error.h"

using namespace mlir;

MLIR_DEFINE_EXPLICIT_TYPE_ID(dtc::TargetDialect)

namespace dtc {
namespace {

struct Kind {
  StringLiteral name;
  Target (*describe)(std::optional<StringRef> architecture);
};

/// The first is the default.
constexpr Kind kKinds[] = {{"cpu", describeCpu}, {"cuda", describeCuda}};

} // namespace

Target Target::named(StringRef name) {
  const auto [prefix, architecture] = name.split(':');
  for (const Kind &kind : kKinds) {
    if (kind.name != prefix)
      continue;
    Target target = kind.describe(name == prefix ? std::nullopt : std::optional(architecture));
    target.kind = kind.name;
    return target;
  }
  throw InputError("unknown target '{}'; expected 'cpu', 'cuda' or the like of 'cpu:x86-64-v3'",
                   name.str());
}

Target Target::of(ModuleOp module) {
  auto name = module->getAttrOfType<StringAttr>(TargetDialect::kName);
  return named(name ? name.getValue() : StringRef(kKinds[0].name));
}

int64_t Target::Memory::bytesFor(Type tensor) const {
  return llvm::divideCeilSigned(graph::specOf(tensor).bytes(), alignment) * alignment;
}

TargetDialect::TargetDialect(MLIRContext *context)
    : Dialect(getDialectNamespace(), context, TypeID::get<TargetDialect>()) {}

LogicalResult TargetDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (attribute.getName() != kName || !name || !isa<ModuleOp>(op))
    return op->emitOpError() << "has " << attribute.getName() << ", but the only attribute of its "
                             << "dialect is the string " << kName << " on a module";
  try {
    Target::named(name);
    return success();
  } catch (const InputError &error) {
    return op->emitError(error.what());
  }
}

} // namespace dtc
