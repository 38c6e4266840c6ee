// The dtc command: compile, train, inspect and weights.
#include "runtime/checkpoint/export.h"
#include "runtime/inspect/inspect.h"
#include "runtime/plan/plan_file.h"
#include "tools/common/command_line.h"
#include "tools/common/run_flags.h"
#include "tools/dtc/compile_recipe.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace dtc {
namespace {

/// What `compile` and `train` share.
struct RecipeFlags {
  void addTo(CLI::App &command) {
    command.add_option("RECIPE", path, "A TOML recipe, or a .dt or .pt2 model")->required();
    command.add_option("--set", overrides, "Overrides a key of the recipe")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    command.add_option("--target", target, "Short for --set target=TARGET")->type_name("TARGET");
    command.add_option("--dump-ir", dumpFolder, "Writes the IR after each pass to numbered files")
        ->type_name("DIR");
  }

  Recipe load() const {
    std::vector<std::string> all = overrides;
    if (target)
      all.push_back("target=" + *target);
    return Recipe::load(path, all);
  }

  std::string path;
  std::vector<std::string> overrides;
  std::optional<std::string> target;
  std::string dumpFolder;
};

struct CompileCommand {
  explicit CompileCommand(CLI::App &app)
      : command(app.add_subcommand("compile", "Compiles a recipe into a plan")) {
    recipe.addTo(*command);
    command->add_option("-o,--output", output, "Where to write the plan")->type_name("PLAN");
    command
        ->add_option("--emit", stage,
                     "Prints the IR after a stage: import, rows, autodiff, recompute, sharding, "
                     "fusion, schedule, buffers or codegen")
        ->type_name("STAGE");
  }

  void run() const {
    if (!output && !stage && recipe.dumpFolder.empty())
      throw InputError("dtc compile: nothing to write; give -o PLAN, --emit or --dump-ir");
    Recipe loaded = recipe.load();
    if (stage)
      fmt::print("{}", printRecipeStage(loaded, *stage, recipe.dumpFolder));
    if (output)
      writePlan(compileRecipe(loaded, recipe.dumpFolder), *output);
    else if (!stage)
      compileRecipe(loaded, recipe.dumpFolder);
  }

  CLI::App *command;
  RecipeFlags recipe;
  std::optional<std::string> output;
  std::optional<std::string> stage;
};

struct TrainCommand {
  explicit TrainCommand(CLI::App &app)
      : command(app.add_subcommand("train", "Compiles a recipe and trains with the plan")) {
    recipe.addTo(*command);
    addRunFlags(*command, options);
  }

  void run() const {
    compileAndRun(options, [&](const std::string &planPath) {
      Recipe loaded = recipe.load();
      loaded.checkRunnable();
      writePlan(compileRecipe(loaded, recipe.dumpFolder), planPath);
    });
  }

  CLI::App *command;
  RecipeFlags recipe;
  RunOptions options;
};

struct InspectCommand {
  explicit InspectCommand(CLI::App &app)
      : command(app.add_subcommand("inspect", "Reports what a plan costs, without running it")) {
    command->add_option("PLAN", path, "A compiled plan")->required();
    command->add_flag("--json", asJson, "Prints one JSON object");
  }

  void run() const {
    fb::PlanT plan = readPlan(path);
    fmt::print("{}", asJson ? inspectAsJson(plan) : inspectAsText(plan));
  }

  CLI::App *command;
  std::string path;
  bool asJson = false;
};

struct WeightsCommand {
  explicit WeightsCommand(CLI::App &app)
      : command(app.add_subcommand("weights", "Exports a run's parameters and buffers")) {
    command->add_option("RUN", options.source, "A run's folder, or RUN:STEP")->required();
    command->add_option("-o,--output", options.output, "The safetensors file to write")
        ->type_name("FILE")
        ->required();
    command->add_option("--dtype", options.dtype, "The type of the floats (default: f32)");
    command->add_flag("--trainable", options.trainableOnly, "Only the trained parameters");
  }

  void run() const { exportWeights(options); }

  CLI::App *command;
  ExportOptions options;
};

template <typename... Commands>
void runChosen(const Commands &...commands) {
  ((commands.command->parsed() ? commands.run() : void()), ...);
}

} // namespace
} // namespace dtc

int main(int argc, char **argv) {
  CLI::App app("A compiler for distributed training.", "dtc");
  app.require_subcommand(1);
  dtc::CompileCommand compile(app);
  dtc::TrainCommand train(app);
  dtc::InspectCommand inspect(app);
  dtc::WeightsCommand weights(app);
  return dtc::runCommandLine(app, argc, argv, [&] {
    dtc::runChosen(compile, train, inspect, weights);
    return 0;
  });
}
