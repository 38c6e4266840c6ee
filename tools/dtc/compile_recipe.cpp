#include "tools/dtc/compile_recipe.h"

#include "compiler/codegen/codegen.h"
#include "compiler/memory/segments.h"
#include "compiler/pipeline.h"
#include "frontends/step/import.h"
#include "frontends/step/inputs.h"
#include "frontends/step/split_rules.h"
#include "support/file.h"
#include "support/glob.h"
#include "support/nearest_name.h"
#include "tools/dtc/budget/fit.h"
#include "tools/dtc/micro_batches.h"

#include <filesystem>
#include <fmt/format.h>

namespace dtc {
namespace {

void prepareDumpFolder(const std::string &folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw InputError("{}: cannot make the folder for --dump-ir: {}", folder, error.message());
}

void checkModuleGlobs(const Recipe &recipe, std::string_view key, llvm::ArrayRef<std::string> globs,
                      mlir::ModuleOp module, bool lists = false) {
  std::vector<std::string> names =
      moduleNames(graph::ProgramOp::find(module, graph::ProgramOp::kTrain), lists);
  for (const std::string &glob : globs)
    if (llvm::none_of(names, [&](const std::string &name) { return matchesGlob(glob, name); }))
      throw recipe.error(key,
                         fmt::format("'{}' matches neither the class nor the name of any module "
                                     "that takes part in training{}",
                                     glob, didYouMean(glob, names)));
}

std::unique_ptr<fb::HyperparameterT> toPlan(const lang::Hyperparameter &hyperparameter) {
  auto result = std::make_unique<fb::HyperparameterT>();
  result->key = hyperparameter.key;
  result->value = hyperparameter.value;
  for (const lang::Guard &guard : hyperparameter.guards)
    result->guards.push_back(std::make_unique<fb::GuardT>(
        fb::GuardT{.comparison = static_cast<fb::Comparison>(guard.comparison),
                   .bound = guard.bound,
                   .message = guard.message}));
  return result;
}

CompileOptions optionsOf(const Recipe &recipe) {
  return {.target = recipe.target,
          .tf32 = recipe.train.precision == "tf32",
          .fusedAttention = recipe.train.fusedAttention,
          .precision = recipe.train.precision == "tf32" ? "f32" : recipe.train.precision,
          .keepF32 = recipe.train.keepF32,
          .gradientType = recipe.parallel.gradientCompression == "none"
                              ? "f32"
                              : recipe.parallel.gradientCompression,
          .gradientPredivisor = recipe.parallel.gradientPredivideFactor,
          .parallel = {.data = recipe.parallel.data,
                       .zero = recipe.parallel.zero,
                       .shardRanks = recipe.parallel.shardRanks,
                       .tensor = recipe.parallel.tensor,
                       .expert = recipe.parallel.expert},
          .recomputeAll = recipe.memory.recomputeAll,
          .recompute = recipe.memory.recompute,
          .recomputeChunks = recipe.memory.recomputeChunks,
          .recomputeLevel = recipe.memory.recomputeAuto
                                ? std::optional(recipe.memory.recomputeLevel.value_or(0))
                                : std::nullopt,
          .accumulate = recipe.train.accumulate.value_or(1),
          .offloadOptimizer = recipe.memory.offloadOptimizer,
          .offloadParameters = recipe.memory.offloadParameters,
          .offloadActivations = recipe.memory.offloadActivations,
          .overlapBytes = recipe.memory.overlap};
}

/// An imported and checked recipe, ready for the compiler.
struct Compilation {
  Compilation(const Recipe &recipe, const std::string &dumpFolder, bool warns = true)
      : context(dialectRegistry(), mlir::MLIRContext::Threading::DISABLED),
        options(optionsOf(recipe)) {
    try {
      codegen::checkTarget(recipe.target);
    } catch (const InputError &error) {
      throw recipe.error("target", error.what());
    }
    context.loadAllAvailableDialects();
    observer.warn = [warns](const std::string &text) {
      if (warns)
        fmt::print(stderr, "warning: {}\n", text);
    };
    if (codegen::isCuda(recipe.target) && !recipe.memory.offloadDir.empty())
      observer.warn(recipe.origin("memory.offload_dir") +
                    ": memory.offload_dir: not used, since a GPU offloads to host memory");
    else if (!recipe.memory.offloadDir.empty() && !options.offloadOptimizer &&
             !options.offloadParameters && !options.offloadActivations && !recipe.memory.budget)
      observer.warn(recipe.origin("memory.offload_dir") +
                    ": memory.offload_dir: this has no effect without memory.offload");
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
    applySplitRules(recipe, *imported.module);

    if (dumpFolder.empty())
      return;
    prepareDumpFolder(dumpFolder);
    observer.afterPass = [dumpFolder, number = 0](llvm::StringRef pass,
                                                  llvm::StringRef ir) mutable {
      writeFileAtomically(fmt::format("{}/{:02}-{}.mlir", dumpFolder, number++, pass.str()), ir);
    };
  }

  mlir::MLIRContext context;
  CompileOptions options;
  CompileObserver observer;
  ImportedRecipe imported;
};

/// The recipe with the choices that its budget calls for, which are printed to `report`.
Recipe withinBudget(const Recipe &recipe, FILE *report) {
  if (!recipe.memory.budget)
    return recipe;
  Compilation job(recipe, /*dumpFolder=*/"", /*warns=*/false);
  mlir::ModuleOp module = *job.imported.module;
  budget::Fit fit = budget::fit(
      recipe,
      [&](const Recipe &variant) {
        mlir::OwningOpRef<mlir::ModuleOp> copy = module.clone();
        return sketch(*copy, optionsOf(variant));
      },
      [&](int64_t microBatches) { return !findCoupling(module, microBatches); });
  fmt::print(report, "{}", fit.report);
  std::fflush(report);
  return std::move(fit.recipe);
}

/// The recipe with what it leaves to the data and to the budget decided.
Recipe settle(const Recipe &recipe, FILE *report) {
  const Recipe sized = withSizesOfData(recipe);
  Recipe settled = withinBudget(sized, report);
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
  return sizes.empty() ? settled.toToml() : Recipe::parse(settled.toToml(), "", sizes).toToml();
}

} // namespace

fb::PlanT compileRecipe(const Recipe &recipe, const std::string &dumpFolder, FILE *report) {
  const Recipe settled = settle(recipe, report);
  Compilation job(settled, dumpFolder);
  fb::PlanT plan = compile(*job.imported.module, job.options, job.observer);
  plan.recipe = recordOf(settled);
  for (const lang::Hyperparameter &hyperparameter : job.imported.hyperparameters)
    plan.hyperparameters.push_back(toPlan(hyperparameter));
  return plan;
}

std::string printRecipeStage(const Recipe &recipe, const std::string &stage,
                             const std::string &dumpFolder) {
  std::vector<std::string> stages = stageNames();
  if (!llvm::is_contained(stages, stage))
    throw InputError("--emit: there is no stage '{}'; the stages are {}", stage,
                     fmt::join(stages, ", "));
  Compilation job(settle(recipe, stderr), dumpFolder);
  return printStage(*job.imported.module, job.options, stage, job.observer);
}

} // namespace dtc
