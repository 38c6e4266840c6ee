#include "compiler/codegen/codegen.h"

#include "compiler/codegen/common/generator.h"
#include "compiler/codegen/describe_kernels.h"
#include "formats/plan/target_kind.h"
#include "support/error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

std::array<Generator, 2> generators() { return {cpu::generator(), cuda::generator()}; }

Generator generatorFor(fb::TargetKind kind) {
  const auto all = generators();
  return *std::ranges::find(all, kind, &Generator::kind);
}

} // namespace

void listKernels(ModuleOp module, fb::PlanT &plan) {
  plan.target = std::make_unique<fb::TargetT>();
  plan.target->kind = targetKindNamed(Target::of(module).kind);
  plan.kernels = describeKernels(module);
}

void generate(ModuleOp module, fb::PlanT &plan, bool keepsCode) {
  const Target target = Target::of(module);
  listKernels(module, plan);
  const Generator generator = generatorFor(plan.target->kind);
  plan.target->architecture = target.architecture;
  GeneratedKernels generated;
  for (auto [definition, entry] : llvm::zip_equal(kernel::definitionsOf(module), plan.kernels))
    if (auto loops = dyn_cast<kernel::LoopsOp>(definition))
      generated[loops] = entry->body.AsGenerated();
  DialectRegistry registry;
  generator.registerDialects(registry);
  module.getContext()->appendDialectRegistry(registry);
  for (StringRef dialect : registry.getDialectNames())
    module.getContext()->getOrLoadDialect(dialect);

  KeptCode kept(module, keepsCode);
  try {
    generator.generate(module, target, generated, kept, *plan.target);
  } catch (const std::logic_error &error) {
    if (kept.getGiven().empty())
      throw;
    throw InputError("{}", error.what());
  }
  for (const fb::GeneratedT *body : llvm::make_second_range(generated)) {
    auto defines = [&](ModuleOp code) { return code.lookupSymbol(body->symbol) != nullptr; };
    if (!kept.getGiven().empty() && llvm::none_of(kept.getGiven(), defines))
      throw InputError("the dump's code lacks the function @{}", body->symbol);
  }
}

StringRef listingOf(const fb::PlanT &plan) {
  return generatorFor(plan.target->kind).givesText ? llvm::toStringRef(plan.target->code) : "";
}

bool holdsCode(ModuleOp module) { return !module.getOps<ModuleOp>().empty(); }

void registerDialects(DialectRegistry &registry) {
  for (const Generator &generator : generators())
    generator.registerDialects(registry);
}

} // namespace dtc::codegen
