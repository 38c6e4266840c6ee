#include "compiler/pipeline.h"

#include "compiler/batch/micro_axis.h"
#include "compiler/codegen/codegen.h"
#include "compiler/dumps.h"
#include "compiler/emit/emit.h"
#include "compiler/emit/job.h"
#include "compiler/passes.h"
#include "compiler/stages.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/tidy.h"
#include "dialects/transfer/transfer.h"
#include "support/error.h"
#include "support/versions.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dtc {
namespace {

std::string describe(Diagnostic &diagnostic, const CompileObserver &observer) {
  std::string source = graph::sourceOf(diagnostic.getLocation());
  return (source.empty() ? "" : source + ": ") +
         (observer.nameOption ? textWithOptions(diagnostic, observer.nameOption)
                              : diagnostic.str());
}

/// Verifying after every pass would take half of a large model's time. Unless dumps are written, a
/// module is verified only where its form is about to change, and at the end.
constexpr StringLiteral kVerifiedStages[] = {"autodiff", "control", "schedule"};

/// Takes a module through the passes that it has not been through yet.
class Lowering {
public:
  Lowering(ModuleOp module, const CompileOptions &options, const CompileObserver &observer)
      : module(module), options(options), observer(observer) {
    for (const Stage &stage : stages()) {
      stage.addPasses(passes, options);
      stageEnds[stage.name] = passes.all.size();
    }
    texts = describePasses(passes);
    done = countPassesDone(module, texts);
  }

  void runThrough(StringRef lastStage) {
    const size_t end = stageEnds.lookup(lastStage);
    if (done > end || (lastStage != kCodegen && codegen::holdsCode(module)))
      throw InputError("the dump is past the stage '{}'", lastStage.str());
    if (auto named = module->getAttrOfType<StringAttr>(TargetDialect::kName);
        named && named.getValue() != options.target)
      throw InputError("the dump was lowered for the target '{}', but its recipe names '{}'",
                       named.str(), options.target);
    ScopedDiagnosticHandler handler(module.getContext(), [&](Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() == DiagnosticSeverity::Warning && observer.warn)
        observer.warn(describe(diagnostic, observer));
      if (diagnostic.getSeverity() == DiagnosticSeverity::Error && error.empty())
        error = describe(diagnostic, observer);
    });
    if (done == 0)
      conclude(kImport);
    while (done < end)
      runNextPass(/*isLast=*/done + 1 == end);
  }

  std::string print() const { return printDump(module, ArrayRef(texts).drop_front(done)); }

  /// Returns the last dump if `isPrinted`.
  std::string generateCode(fb::PlanT &plan, bool isPrinted) const {
    isPrinted |= observer.afterPass != nullptr;
    codegen::generate(module, plan, /*keepsCode=*/isPrinted);
    if (!isPrinted)
      return {};
    std::string text = print();
    if (const StringRef listing = codegen::listingOf(plan); !listing.empty())
      for (StringRef line : llvm::split(listing, '\n'))
        text += fmt::format("// {}\n", std::string_view(line));
    if (observer.afterPass)
      observer.afterPass(done + 1, kCodegen, text);
    return text;
  }

private:
  /// Each pass gets a manager of its own, so that the observer runs outside MLIR and may throw.
  void runNextPass(bool isLast) {
    const StringRef name = passes.all[done]->getArgument();
    PassManager manager(module.getContext());
    manager.enableVerifier(false);
    manager.addPass(std::move(passes.all[done++]));
    require(manager.run(module));
    auto endsHere = [&](StringRef stage) { return stageEnds.at(stage) == done; };
    if (observer.afterPass || isLast || llvm::any_of(kVerifiedStages, endsHere))
      require(verify(module));
    conclude(name);
  }

  void conclude(StringRef pass) {
    sortUses(module);
    if (observer.afterPass)
      observer.afterPass(done, pass, print());
  }

  void require(LogicalResult result) const {
    if (failed(result))
      throw RunError("internal error in the compiler: {}", error);
  }

  ModuleOp module;
  const CompileOptions &options;
  const CompileObserver &observer;
  PassList passes;
  /// How many passes have run when each stage ends.
  DenseMap<StringRef, size_t> stageEnds;
  std::vector<std::string> texts;
  size_t done = 0;
  std::string error;
};

} // namespace

DialectRegistry dialectRegistry() {
  DialectRegistry registry;
  registry.insert<graph::GraphDialect, dist::DistDialect, kernel::KernelDialect, plan::PlanDialect,
                  transfer::TransferDialect, TargetDialect>();
  return registry;
}

std::vector<std::string> stageNames() {
  std::vector<std::string> names;
  for (const Stage &stage : stages())
    names.push_back(stage.name.str());
  return names;
}

void lowerThrough(ModuleOp module, const CompileOptions &options, StringRef lastStage,
                  const CompileObserver &observer) {
  Lowering(module, options, observer).runThrough(lastStage);
}

std::optional<std::string> findCoupling(ModuleOp module, int64_t microBatches) {
  OwningOpRef<ModuleOp> copy = module.clone();
  auto train = graph::ProgramOp::find(*copy, graph::ProgramKind::Train);
  graph::setMicroBatches(train, 1);
  graph::eraseUnusedOps(*train.getBody());
  Operation *op = MicroAxis(train, microBatches).findCoupling();
  if (!op)
    return std::nullopt;
  std::string source = graph::sourceOf(op->getLoc());
  graph::ScopeAttr scope = graph::scopeOf(op);
  std::string name =
      scope && !scope.getPath().empty()
          ? fmt::format("the {} '{}'", scope.getClassName().str(), scope.getPath().str())
          : "the model";
  return source.empty() ? name : fmt::format("{}, at {},", name, source);
}

std::string printStage(ModuleOp module, const CompileOptions &options, StringRef stage,
                       const CompileObserver &observer) {
  Lowering lowering(module, options, observer);
  lowering.runThrough(stage);
  fb::PlanT unused;
  return stage == kCodegen ? lowering.generateCode(unused, /*isPrinted=*/true) : lowering.print();
}

fb::PlanT compile(ModuleOp module, const CompileOptions &options, const CompileObserver &observer) {
  Lowering lowering(module, options, observer);
  lowering.runThrough(kCodegen);
  fb::PlanT plan;
  plan.compiler_version = releaseVersion();
  plan.deterministic = options.deterministic;
  lowering.generateCode(plan, /*isPrinted=*/false);
  emitPlan(module, plan);
  emitJob(module, plan);
  return plan;
}

fb::PlanT sketch(ModuleOp module, const CompileOptions &options) {
  lowerThrough(module, options, kCodegen);
  fb::PlanT plan;
  codegen::listKernels(module, plan);
  emitPlan(module, plan);
  return plan;
}

} // namespace dtc
