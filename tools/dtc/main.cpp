// The dtc command: init, compile, train, evaluate, predict, inspect, weights and data.
#include "driver/compile_dump.h"
#include "driver/compile_recipe.h"
#include "driver/model_files.h"
#include "formats/plan/plan_file.h"
#include "report/inspect.h"
#include "report/page/page.h"
#include "runtime/checkpoint/export.h"
#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/store.h"
#include "runtime/data/preview.h"
#include "runtime/run/changes.h"
#include "runtime/run/migration.h"
#include "runtime/run/run_record.h"
#include "runtime/run/settings.h"
#include "runtime/train/outputs.h"
#include "support/file.h"
#include "tools/common/command_line.h"
#include "tools/common/run_flags.h"
#include "tools/dtc/init.h"
#include "tools/dtc/listener.h"

#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <filesystem>

namespace dtc {
namespace {

/// Nothing unless the file is a plan.
std::optional<std::string> recipeOfPlan(const std::string &path) {
  if (hasExtension(path, ".mlir"))
    throw InputError("{}: a dump is no recipe; `dtc compile` makes a plan of it", path);
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ? readRecipeInPlan(path) : std::nullopt;
}

/// A plan stands for the recipe inside it.
Recipe recipeIn(const std::string &path, const std::vector<std::string> &overrides = {}) {
  const std::optional<std::string> text = recipeOfPlan(path);
  return text ? Recipe::parse(*text, path, overrides) : Recipe::load(path, overrides);
}

/// The same, for a command that will compile it.
Recipe recipeToCompile(const std::string &path, const std::vector<std::string> &overrides) {
  Recipe recipe = recipeIn(path, overrides);
  if (recipeOfPlan(path))
    requireSourceFiles(recipe);
  return recipe;
}

/// Reads a plan, or compiles one of an earlier format again.
fb::PlanT planIn(const std::string &path) {
  const std::optional<std::string> text = recipeOfOlderPlan(path);
  if (!text)
    return readPlan(path);
  const Recipe recipe = Recipe::parse(*text, path);
  requireSourceFiles(recipe, path);
  fmt::print(stderr, "warning: {}\n", describeMigration(path));
  return compileRecipe(recipe, listenerFor(stderr)).plan;
}

/// What the commands that compile share.
struct RecipeFlags {
  void addTo(
      CLI::App &command, const std::string &name = "RECIPE",
      const std::string &help = "A TOML recipe, a .dt or .pt2 model, or a plan to compile again") {
    command.add_option(name, path, help)->required();
    command.add_option("--set", overrides, "Overrides a key of the recipe")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    command
        .add_option("--target", target, "cpu (default), cpu:x86-64-v3, cuda, cuda:sm_90 and so on")
        ->type_name("TARGET");
    addPath(command, "--dump-ir", dumpFolder, "DIR",
            "Writes the IR after each pass to numbered files");
  }

  std::vector<std::string> allOverrides() const {
    std::vector<std::string> all = overrides;
    if (target)
      all.push_back("target=" + *target);
    return all;
  }

  CompileListener listener(FILE *choices) const { return listenerFor(choices, dumpFolder); }

  Recipe load() const { return recipeToCompile(path, allOverrides()); }

  std::string path;
  std::vector<std::string> overrides;
  std::optional<std::string> target;
  std::string dumpFolder;
};

struct InitCommand {
  explicit InitCommand(CLI::App &app)
      : command(app.add_subcommand("init", "Starts a project from a shipped recipe")) {
    command->add_option("NAME", name, "The recipe; without one, lists them");
    addPath(*command, "FOLDER", folder, "", "Where to put it and its model (default: NAME)");
    addExamples(*command, {"init", "init demo my-project"});
  }

  void run() const {
    fmt::print("{}", name ? startProject(*name, folder.empty() ? *name : folder,
                                         command->get_parent()->get_name())
                          : listShippedRecipes());
  }

  CLI::App *command;
  std::optional<std::string> name;
  std::string folder;
};

struct CompileCommand {
  explicit CompileCommand(CLI::App &app)
      : command(app.add_subcommand("compile", "Compiles a recipe into a plan")) {
    recipe.addTo(*command, "RECIPE",
                 "A TOML recipe, a .dt or .pt2 model, a plan to compile again, or a .mlir dump");
    addPath(*command, "-o,--output", output, "PLAN", "Where to write the plan");
    command
        ->add_option("--emit", stage,
                     "Prints the IR after a stage: import, rows, precision, autodiff, accumulate, "
                     "recompute, sharding, control, fusion, schedule, buffers or codegen")
        ->type_name("STAGE");
    addExamples(*command, {"compile recipe.toml -o job.plan",
                           "compile recipe.toml -o job.plan --target cuda --set parallel.data=8",
                           "compile recipe.toml --emit sharding"});
  }

  void run() const {
    if (output.empty() && !stage && recipe.dumpFolder.empty())
      throw InputError("dtc compile: nothing to write; give -o PLAN, --emit or --dump-ir");
    const bool isDump = hasExtension(recipe.path, ".mlir");
    if (isDump && !recipe.allOverrides().empty())
      throw InputError("{}: --set and --target cannot change a dump; give them with its recipe",
                       recipe.path);
    guardOutput(output);
    const std::optional<Recipe> loaded = isDump ? std::nullopt : std::optional(recipe.load());
    if (stage)
      fmt::print("{}", loaded ? printRecipeStage(*loaded, *stage, recipe.listener(stderr))
                              : printDumpStage(recipe.path, *stage, recipe.listener(stderr)));
    if (stage && output.empty())
      return;
    const fb::PlanT plan = loaded ? compileRecipe(*loaded, recipe.listener(stdout)).plan
                                  : compileDump(recipe.path, recipe.listener(stdout)).plan;
    requireNotInRecipe(output, plan.recipe);
    if (!output.empty())
      writePlan(plan, output);
  }

  CLI::App *command;
  RecipeFlags recipe;
  std::string output;
  std::optional<std::string> stage;
};

struct TrainCommand {
  explicit TrainCommand(CLI::App &app)
      : command(app.add_subcommand("train", "Compiles a recipe and trains with the plan")) {
    recipe.addTo(*command);
    addTrainingFlags(*command, options).front()->required();
    addStartFlags(*command, options);
    addExamples(
        *command,
        {"train recipe.toml --out run", "train recipe.toml --out run --resume",
         "train model.pt2 --out run --set data.train=train.safetensors --set train.epochs=3"});
  }

  /// Compiles the recipe with this command's overrides, and those that the run still has.
  fb::PlanT compile() const {
    RunOptions given = options;
    given.overrides = recipe.allOverrides();
    const std::optional<std::string> inPlan = recipeOfPlan(recipe.path);
    const auto [standing, warnings] = StandingOverrides::of(
        given, inPlan ? parseToml(*inPlan, recipe.path) : Recipe::read(recipe.path),
        inPlan.has_value());
    for (const std::string &warning : warnings)
      fmt::print(stderr, "warning: {}\n", warning);
    Overrides all = standing;
    all.insert(all.end(), given.overrides.begin(), given.overrides.end());
    fb::PlanT plan;
    explainingOverrides(standing, [&] {
      Recipe loaded = recipeToCompile(recipe.path, all);
      loaded.checkRunnable();
      // A plan does not tell whether the recipe's file has been edited since the run last read it.
      if (const auto record =
              inPlan && options.resume ? RunRecord::read(options.out) : std::nullopt)
        loaded.written = record->provenance.written;
      plan = compileRecipe(loaded, recipe.listener(stdout)).plan;
    });
    return plan;
  }

  void run() const {
    checkTrainingFlags(options);
    guardOutput(options.trace, options.out);
    compileAndRun(options, [&] { return compile(); });
  }

  CLI::App *command;
  RecipeFlags recipe;
  RunOptions options;
};

/// `evaluate` and `predict`, which differ in a few flags.
struct InferenceCommand {
  enum Kind : uint8_t { Evaluate, Predict };

  InferenceCommand(CLI::App &app, Kind kind)
      : command(kind == Evaluate
                    ? app.add_subcommand("evaluate", "Prints a model's metrics, without training")
                    : app.add_subcommand("predict", "Writes a model's outputs, without training")) {
    recipe.addTo(*command, "SOURCE", "RUN[:STEP|:best], which knows its recipe; or a recipe");
    addStartFlags(*command, options);
    addAcceptFlag(*command, options)
        ->description("Use a run's model though its files have changed");
    addPath(*command, "--data", data, "PATH", "The data to use, in place of the recipe's")
        ->excludes(addSplitFlag(*command, options));
    options.evaluate = kind == Evaluate;
    if (kind == Evaluate) {
      addExamples(*command, {"evaluate run:best", "evaluate run --data other.safetensors"});
      return;
    }
    addExamples(*command,
                {"predict run --data new.safetensors --outputs logits -o logits.safetensors"});
    addPath(*command, "-o,--output", options.predict, "FILE", "The safetensors file to write")
        ->required();
    command->add_option("--outputs", outputs, "The model's tensors (default: eval.outputs)")
        ->type_name("NAME,...")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  /// Also says in `run` which state and which data the recipe goes with.
  Recipe loadRecipe(RunOptions &run) const {
    auto quoted = [](const std::string &text) { return Setting{text}.str(); };
    std::vector<std::string> overrides = recipe.allOverrides();
    if (!data.empty()) {
      overrides.push_back("data.test=" + quoted(data));
      run.split = "test";
    }
    if (!outputs.empty()) {
      Setting::List names;
      for (const std::string &name : outputs)
        names.push_back({name});
      overrides.push_back("eval.outputs=" + Setting{names}.str());
    }
    std::error_code ignored;
    if (std::filesystem::is_regular_file(recipe.path, ignored) ||
        hasExtension(recipe.path, ".toml")) {
      // The training data gives the inputs their types.
      if (!data.empty() && recipe.load().data.train.empty())
        overrides.push_back("data.train=" + quoted(data));
      return recipeToCompile(recipe.path, overrides);
    }
    if (!run.from.empty())
      throw InputError("--from: {} is a run already; --from goes with a recipe", recipe.path);
    run.from = findCheckpoint(recipe.path);
    Recipe saved = Recipe::parse(Manifest::read(run.from).progress.recipe,
                                 Manifest::pathIn(run.from), overrides);
    requireSourceFiles(saved);
    return saved;
  }

  void run() const {
    guardOutput(options.predict);
    RunOptions resolved = options;
    resolved.accept.clear();
    Recipe loaded = loadRecipe(resolved);
    if (!loaded.evaluates())
      throw loaded.error("data.test", "missing, as is data.validation; name the data with --data");
    if (!options.evaluate && loaded.eval.outputs.empty())
      throw loaded.error("eval.outputs", "missing; name the model's tensors with --outputs");
    loaded.eval.outputsOnly = !options.evaluate;
    compileAndRun(resolved, [&] {
      fb::PlanT plan = compileRecipe(loaded, recipe.listener(stderr)).plan;
      // With a recipe and --from, the user has chosen the model. A run stands for its own.
      if (resolved.from != options.from) {
        Fingerprints model = Provenance::fromJson(plan.provenance, recipe.path).fingerprints;
        std::erase_if(model, [](const auto &each) { return !each.first.starts_with("model."); });
        Changes(Checkpoint(resolved.from), loaded, model).requireSameSources(options.accept);
      }
      return plan;
    });
  }

  CLI::App *command;
  RecipeFlags recipe;
  RunOptions options;
  std::string data;
  std::vector<std::string> outputs;
};

struct InspectCommand {
  explicit InspectCommand(CLI::App &app)
      : command(app.add_subcommand("inspect", "Reports what a plan costs, without running it")) {
    command->add_option("PLAN", path, "A compiled plan")->required();
    addExamples(*command, {"inspect job.plan", "inspect job.plan --device h100 --json",
                           "inspect job.plan --html job.html"});
    command->add_flag("--json", asJson, "Prints one JSON object");
    addPath(*command, "--html", page, "FILE", "Writes a page with charts, which needs no network")
        ->excludes("--json");
    command
        ->add_option("--device", assumed.device, "The device that estimates assume, such as h100")
        ->type_name("NAME");
    command
        ->add_option("--network", assumed.network,
                     "The network between hosts, such as ethernet-100")
        ->type_name("NAME");
  }

  void run() const {
    guardOutput(page);
    const fb::PlanT plan = planIn(path);
    if (page.empty()) {
      fmt::print("{}", asJson ? inspectAsJson(plan, assumed) : inspectAsText(plan, assumed));
      return;
    }
    requireNotInRecipe(page, plan.recipe);
    writeFileAtomically(page, inspectAsHtml(plan, path, assumed));
  }

  CLI::App *command;
  std::string path;
  bool asJson = false;
  std::string page;
  HardwareNames assumed;
};

struct WeightsCommand {
  explicit WeightsCommand(CLI::App &app)
      : command(app.add_subcommand("weights", "Exports a run's parameters and buffers")) {
    command->add_option("RUN", options.source, "A run's folder, RUN:STEP or RUN:best")->required();
    options.listTensors = listTensors;
    addPath(*command, "-o,--output", options.output, "FILE", "The safetensors file to write")
        ->required();
    command->add_option("--dtype", options.dtype, "The type of the floats (default: f32)");
    command->add_flag("--trainable", options.trainableOnly, "Only the trained parameters");
    addPath(*command, "--frozen-dir", options.frozenFolder, "DIR",
            "Where the files with the frozen weights are, if they have moved")
        ->excludes("--trainable");
    addExamples(*command, {"weights run -o model.safetensors",
                           "weights run:best --dtype bf16 -o best.safetensors"});
  }

  void run() const {
    guardOutput(options.output);
    // Resolved once, since a run that is still training may save another in the meantime.
    ExportOptions resolved = options;
    resolved.source = findCheckpoint(options.source);
    requireNotInRecipe(options.output, Manifest::read(resolved.source).progress.recipe);
    exportWeights(resolved);
  }

  CLI::App *command;
  ExportOptions options;
};

struct DataCommand {
  explicit DataCommand(CLI::App &app)
      : command(app.add_subcommand("data", "Describes a recipe's data, or loads batches of it")) {
    const CLI::Range positive(int64_t{1}, int64_t{1} << 31);
    command->add_option("RECIPE", path, "A TOML recipe")->required();
    command->add_option("--set", overrides, "Overrides a key of the recipe")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    CLI::Option *split = command->add_option("--split", options.split, "Which data")
                             ->check(CLI::IsMember({"train", "validation", "test"}));
    CLI::Option *fields = command->add_option("--fields", options.fields, "Only these fields")
                              ->type_name("NAME,...")
                              ->delimiter(',')
                              ->allow_extra_args(false);
    CLI::Option *batches =
        command->add_option("--batches", options.batches, "Loads this many, and prints the speed")
            ->check(positive);
    CLI::Option *step =
        command->add_option("--step", options.step, "The first batch to load")->check(positive);
    CLI::Option *output = addPath(*command, "-o,--output", options.output, "FILE",
                                  "Writes the batches to a safetensors file");
    addPath(*command, "--captions", options.captions, "FILE",
            "Writes the captions of all splits instead, for a tokenizer")
        ->excludes(split, fields, batches, step, output);
    addExamples(*command, {"data recipe.toml", "data recipe.toml --batches 20"});
  }

  void run() const {
    const std::string &output = options.output.empty() ? options.captions : options.output;
    guardOutput(output);
    const Recipe recipe = recipeIn(path, overrides);
    requireNotInRecipe(output, recipe.toToml());
    data::previewData(recipe.data, recipe.seed, recipe.evalBatchSize(), options);
  }

  CLI::App *command;
  std::string path;
  std::vector<std::string> overrides;
  data::PreviewOptions options;
};

template <typename... Commands>
void runChosen(const Commands &...commands) {
  ((commands.command->parsed() ? commands.run() : void()), ...);
}

} // namespace
} // namespace dtc

int main(int argc, char **argv) {
  const bool hasLongName = argc > 0 && std::filesystem::path(argv[0]).filename() == "dtc-ml";
  CLI::App app("A compiler for distributed training.", hasLongName ? "dtc-ml" : "dtc");
  app.require_subcommand(1);
  dtc::InitCommand init(app);
  dtc::CompileCommand compile(app);
  dtc::TrainCommand train(app);
  dtc::InferenceCommand evaluate(app, dtc::InferenceCommand::Evaluate);
  dtc::InferenceCommand predict(app, dtc::InferenceCommand::Predict);
  dtc::InspectCommand inspect(app);
  dtc::WeightsCommand weights(app);
  dtc::DataCommand data(app);
  dtc::addExamples(app, {"init demo", "train demo/recipe.toml --out run", "train --help"});
  return dtc::runCommandLine(app, argc, argv, [&] {
    dtc::runChosen(init, compile, train, evaluate, predict, inspect, weights, data);
    return 0;
  });
}
