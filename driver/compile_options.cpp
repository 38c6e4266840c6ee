#include "driver/compile_options.h"

#include "compiler/target/target.h"

#include <fmt/format.h>

namespace dtc {
namespace {

std::string keyFor(UserOption option) {
  switch (option) {
  case UserOption::Precision:
    return "train.precision";
  case UserOption::GradientType:
    return "parallel.gradient_compression";
  case UserOption::GradientPredivisor:
    return "parallel.gradient_predivide_factor";
  case UserOption::Recompute:
    return "memory.recompute";
  case UserOption::TensorRanks:
    return "parallel.tensor";
  case UserOption::ExpertRanks:
    return "parallel.expert";
  case UserOption::SplitRules:
    return "parallel.split";
  }
  llvm_unreachable("an option without a key");
}

} // namespace

CompileOptions optionsOf(const Recipe &recipe, const Strategy &strategy) {
  try {
    Target::named(recipe.target);
  } catch (const InputError &error) {
    throw recipe.error("target", error.what());
  }
  return {.target = recipe.target,
          .tf32 = recipe.train.precision == "tf32",
          .fusedAttention = recipe.train.fusedAttention,
          .deterministic = recipe.train.deterministic,
          .precision = recipe.train.precision == "tf32" ? "f32" : recipe.train.precision,
          .keepF32 = recipe.train.keepF32,
          .gradientType = recipe.parallel.gradientCompression == "none"
                              ? "f32"
                              : recipe.parallel.gradientCompression,
          .gradientPredivisor = recipe.parallel.gradientPredivideFactor,
          .parallel = {.data = strategy.dataRanks,
                       .zero = strategy.zeroStage,
                       .shardRanks = strategy.shardRanks,
                       .tensor = strategy.tensorRanks,
                       .expert = strategy.expertRanks},
          .recomputeAll = strategy.recompute == Strategy::Recompute::All,
          .recompute = recipe.memory.recompute,
          .recomputeChunks = recipe.memory.recomputeChunks,
          .recomputeLevel = strategy.recompute == Strategy::Recompute::Auto
                                ? std::optional(strategy.recomputeLevel)
                                : std::nullopt,
          .accumulate = strategy.microBatches,
          .offloadOptimizer = strategy.offloadsOptimizer,
          .offloadParameters = strategy.offloadsParameters,
          .offloadActivations = strategy.offloadsActivations,
          .overlapBytes = strategy.overlapBytes,
          .chunkRows = recipe.memory.chunkRows};
}

CompileObserver observerOf(const CompileListener &listener) {
  CompileObserver observer;
  observer.warn = [onMessage = listener.onMessage](const std::string &text) {
    if (onMessage)
      onMessage({CompileMessage::Kind::Warning, text});
  };
  observer.nameOption = keyFor;
  if (listener.afterPass)
    observer.afterPass = listener.afterPass;
  return observer;
}

void checkStageName(const std::string &stage) {
  const std::vector<std::string> stages = stageNames();
  if (!llvm::is_contained(stages, stage))
    throw InputError("--emit: there is no stage '{}'; the stages are {}", stage,
                     fmt::join(stages, ", "));
}

} // namespace dtc
