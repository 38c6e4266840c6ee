#include "driver/compile_dump.h"

#include "compiler/codegen/codegen.h"
#include "compiler/dumps.h"
#include "compiler/emit/job.h"
#include "dialects/graph/origin.h"
#include "driver/compile_options.h"
#include "formats/plan/validate.h"
#include "support/file.h"

#include "mlir/Parser/Parser.h"

using namespace mlir;

namespace dtc {
namespace {

OwningOpRef<ModuleOp> parseDump(const std::string &path, MLIRContext &context) {
  std::string error;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() != DiagnosticSeverity::Error || !error.empty())
      return;
    // A verifier names the model's line, and only the parser the dump's.
    const std::string place = graph::sourceOf(diagnostic.getLocation());
    error = place.starts_with(path) ? place : place.empty() ? path : path + ": the op of " + place;
    error += ": " + diagnostic.str();
  });
  auto module = parseSourceString<ModuleOp>(readTextFile(path), &context, path);
  if (!module)
    throw InputError("{}", error);
  if (!recipeOf(*module) || !(*module)->hasAttrOfType<ArrayAttr>(kPendingPasses))
    throw InputError("{}: not a whole dump: the module lacks dtc.recipe or {}; `dtc compile "
                     "--dump-ir` writes one",
                     path, kPendingPasses.str());
  return module;
}

/// Returns `finish(module, options, observer)`.
template <typename Finish>
auto resume(const std::string &path, const CompileListener &listener, Finish finish) {
  MLIRContext context(dialectRegistry(), MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  DialectRegistry ofCode;
  codegen::registerDialects(ofCode);
  context.appendDialectRegistry(ofCode);

  OwningOpRef<ModuleOp> module = parseDump(path, context);
  const Recipe recipe = Recipe::parse(recipeOf(*module).value_or(""), path);
  const CompileOptions options = optionsOf(recipe, Strategy::of(recipe));
  const CompileObserver observer = observerOf(listener);
  try {
    return finish(*module, options, observer);
  } catch (const InputError &error) {
    throw InputError("{}: {}", path, error.what());
  }
}

} // namespace

Compiled compileDump(const std::string &path, const CompileListener &listener) {
  Compiled result;
  result.plan = resume(path, listener.collectingIn(result.messages), compile);
  validatePlan(result.plan, path);
  return result;
}

std::string printDumpStage(const std::string &path, const std::string &stage,
                           const CompileListener &listener) {
  checkStageName(stage);
  return resume(path, listener, [&](ModuleOp module, const auto &options, const auto &observer) {
    return printStage(module, options, stage, observer);
  });
}

} // namespace dtc
