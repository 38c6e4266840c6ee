#include "driver/compile_recipe.h"

#include "compiler/emit/job.h"
#include "compiler/remat/segments.h"
#include "compiler/target/target.h"
#include "driver/budget/fit.h"
#include "driver/compile_options.h"
#include "driver/data_shapes.h"
#include "driver/micro_batches.h"
#include "driver/model_files.h"
#include "formats/recipe/provenance.h"
#include "frontends/step/split_rules.h"
#include "report/cost/slow_paths.h"
#include "support/glob.h"
#include "support/nearest_name.h"

#include <fmt/format.h>

#include <numeric>

namespace dtc {
namespace {

void checkModuleGlobs(const Recipe &recipe, std::string_view key, llvm::ArrayRef<std::string> globs,
                      mlir::ModuleOp module, bool lists = false) {
  std::vector<std::string> names =
      moduleNames(graph::ProgramOp::find(module, graph::ProgramKind::Train), lists);
  for (const std::string &glob : globs)
    if (llvm::none_of(names, [&](const std::string &name) { return matchesGlob(glob, name); }))
      throw recipe.error(key,
                         fmt::format("'{}' matches neither the class nor the name of any module "
                                     "that takes part in training{}",
                                     glob, didYouMean(glob, names)));
}

fb::HyperparameterT toPlan(const lang::Hyperparameter &hyperparameter) {
  fb::HyperparameterT result;
  result.key = hyperparameter.key;
  result.value = hyperparameter.value;
  for (const lang::Guard &guard : hyperparameter.guards)
    result.guards.push_back(std::make_unique<fb::GuardT>(
        fb::GuardT{.comparison = static_cast<fb::Comparison>(guard.comparison),
                   .bound = guard.bound,
                   .message = guard.message}));
  return result;
}

/// Whether parallel.shard_ranks divides the ranks into groups that have no state to share.
bool hasIdleShards(const Recipe &recipe) {
  const auto &parallel = recipe.parallel;
  return parallel.zero == 0 &&
         std::lcm(parallel.shardRanks.value_or(parallel.data), parallel.expert) < parallel.data &&
         std::ranges::count(parallel.split, "data", &SplitRule::axis) == 0;
}

/// An imported and checked recipe, ready for the compiler.
struct Compilation {
  Compilation(const Recipe &recipe, const CompileListener &listener)
      : context(dialectRegistry(), mlir::MLIRContext::Threading::DISABLED),
        options(optionsOf(recipe, Strategy::of(recipe))), observer(observerOf(listener)) {
    context.loadAllAvailableDialects();
    if (!Target::named(recipe.target).memory.isHost && !recipe.memory.offloadDir.empty())
      observer.warn(recipe.origin("memory.offload_dir") +
                    ": memory.offload_dir: not used, since a GPU offloads to host memory");
    else if (!recipe.memory.offloadDir.empty() && !options.offloadOptimizer &&
             !options.offloadParameters && !options.offloadActivations && !recipe.memory.budget)
      observer.warn(recipe.origin("memory.offload_dir") +
                    ": memory.offload_dir: this has no effect without memory.offload");
    if (hasIdleShards(recipe))
      observer.warn("parallel.shard_ranks has nothing to shard while parallel.zero is 0");
    mlir::ScopedDiagnosticHandler importWarnings(&context, [&](mlir::Diagnostic &diagnostic) {
      if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Warning)
        return mlir::failure();
      observer.warn(diagnostic.str());
      return mlir::success();
    });
    imported = importForMicroBatches(context, recipe, observer.warn);
    checkModuleGlobs(recipe, "memory.recompute", recipe.memory.recompute, *imported.module,
                     /*lists=*/true);
    checkModuleGlobs(recipe, "train.keep_f32", recipe.train.keepF32, *imported.module);
    applySplitRules(recipe.parallel, *imported.module);
  }

  mlir::MLIRContext context;
  CompileOptions options;
  CompileObserver observer;
  ImportedRecipe imported;
};

/// The recipe with the choices that its budget calls for, of which the listener is told.
Recipe withinBudget(const Recipe &recipe, const CompileListener &listener) {
  if (!recipe.memory.budget)
    return recipe;
  Compilation job(recipe, /*listener=*/{});
  mlir::ModuleOp module = *job.imported.module;
  budget::Fit fit = budget::fit(
      recipe,
      [&](const Strategy &strategy) {
        mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
        return sketch(*copy, optionsOf(recipe, strategy));
      },
      [&](int64_t microBatches) { return !findCoupling(module, microBatches); });
  if (listener.onMessage)
    listener.onMessage({CompileMessage::Kind::Choices, fit.report});
  return std::move(fit.recipe);
}

/// The recipe with what it leaves to the data and to the budget decided.
Recipe settle(const Recipe &recipe, const CompileListener &listener) {
  const Recipe sized = withSizesOfData(recipe);
  Recipe settled = withinBudget(sized, listener);
  settled.model.args = sized.model.args;
  return settled;
}

/// With the sizes that the data gave, so that a run's model can be compiled again without it.
std::string recordOf(const Recipe &settled) {
  std::vector<std::string> sizes;
  for (const auto &[name, argument] : settled.model.args)
    if (const Setting *written = settled.find("model.args." + name);
        written && written->value.index() != argument.value.index())
      sizes.push_back(fmt::format("model.args.{}={}", name, argument.str()));
  return settled.with(sizes).toToml();
}

mlir::ModuleOp withJob(Compilation &job, const Recipe &given, const Recipe &settled) {
  const Provenance provenance{given.written, given.overrides, fingerprintSources(given)};
  attachJob(*job.imported.module, recordOf(settled), provenance.toJson(),
            llvm::map_to_vector<0>(job.imported.hyperparameters, toPlan));
  return *job.imported.module;
}

} // namespace

Compiled compileRecipe(const Recipe &recipe, const CompileListener &listener) {
  Compiled result;
  const CompileListener collector = listener.collectingIn(result.messages);
  const Recipe settled = settle(recipe, collector);
  Compilation job(settled, collector);
  result.plan = compile(withJob(job, recipe, settled), job.options, job.observer);
  for (const std::string &line : warnOfSlowPaths(result.plan))
    job.observer.warn(line);
  return result;
}

std::string printRecipeStage(const Recipe &recipe, const std::string &stage,
                             const CompileListener &listener) {
  checkStageName(stage);
  const Recipe settled = settle(recipe, listener);
  Compilation job(settled, listener);
  return printStage(withJob(job, recipe, settled), job.options, stage, job.observer);
}

} // namespace dtc
