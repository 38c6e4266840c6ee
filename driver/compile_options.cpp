#include "driver/compile_options.h"

#include "compiler/target/target.h"
#include "support/file.h"

#include <filesystem>
#include <fmt/format.h>

namespace dtc {

CompileOptions optionsOf(const Recipe &recipe) {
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
          .overlapBytes = recipe.memory.overlap,
          .chunkRows = recipe.memory.chunkRows};
}

CompileObserver observerOf(const std::string &dumpFolder, bool warns) {
  CompileObserver observer;
  observer.warn = [warns](const std::string &text) {
    if (warns)
      fmt::print(stderr, "warning: {}\n", text);
  };
  if (dumpFolder.empty())
    return observer;
  observer.afterPass = [dumpFolder](size_t number, llvm::StringRef pass, llvm::StringRef ir) {
    std::error_code error;
    std::filesystem::create_directories(dumpFolder, error);
    if (error)
      throw InputError("{}: cannot make the folder for --dump-ir: {}", dumpFolder, error.message());
    writeFileAtomically(fmt::format("{}/{:02}-{}.mlir", dumpFolder, number, pass.str()), ir);
  };
  return observer;
}

void checkStageName(const std::string &stage) {
  const std::vector<std::string> stages = stageNames();
  if (!llvm::is_contained(stages, stage))
    throw InputError("--emit: there is no stage '{}'; the stages are {}", stage,
                     fmt::join(stages, ", "));
}

} // namespace dtc
