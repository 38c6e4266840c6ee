#include "formats/recipe/recipe.h"

#include "formats/recipe/byte_count.h"
#include "formats/recipe/data_table.h"
#include "formats/recipe/loop_tables.h"
#include "formats/recipe/overrides.h"
#include "formats/recipe/table_reader.h"
#include "support/nearest_name.h"
#include "support/source_file.h"
#include "support/versions.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>

namespace dtc {
namespace {

using Folder = std::filesystem::path;

constexpr int64_t kMaxCount = int64_t{1} << 40;
constexpr int64_t kMaxRanks = int64_t{1} << 20;
constexpr int64_t kMaxRank = 16;

WeightRule readWeightRule(TableReader &table) {
  WeightRule rule;
  rule.from = table.strings("from").value_or(rule.from);
  rule.to = table.strings("to").value_or(rule.to);
  rule.concat = table.integer("concat", -kMaxRank, kMaxRank);
  rule.split = table.integer("split", -kMaxRank, kMaxRank);
  table.read("transpose", rule.transpose);
  bool drop = false;
  table.read("drop", drop);
  table.finish();

  if (drop && (!rule.to.empty() || rule.concat || rule.split || rule.transpose))
    throw table.error("drop", "a rule that drops tensors takes only 'from'");
  if (rule.concat && rule.split)
    throw table.error("split", "a rule takes concat or split, not both");
  if (rule.from.empty() || (rule.from.size() > 1) != rule.concat.has_value())
    throw table.expected("from", "one glob, or a list of several together with concat = DIM");
  if ((rule.to.empty() && !drop) || (rule.to.size() > 1) != rule.split.has_value())
    throw table.expected("to", "one glob, or a list of several together with split = DIM");
  ptrdiff_t stars = std::ranges::count(rule.from.front(), '*');
  for (const auto &[key, globs] : {std::pair{"from", &rule.from}, std::pair{"to", &rule.to}})
    for (const std::string &glob : *globs)
      if (std::ranges::count(glob, '*') != stars)
        throw table.error(key, fmt::format("\"{}\" and \"{}\" need the same number of '*'",
                                           rule.from.front(), glob));
  return rule;
}

void readModel(TableReader table, const Folder &folder, Recipe::Model &model) {
  model.source = table.path("source", folder);
  model.evalSource = table.path("eval_source", folder);
  model.args = table.table("args").rest();
  model.weights = table.path("weights", folder);
  table.setUse("weights", KeyUse::Run);
  for (TableReader &rule : table.tables("weight_rules"))
    model.weightRules.push_back(readWeightRule(rule));
  model.fresh = table.strings("fresh").value_or(model.fresh);
  model.frozen = table.strings("frozen").value_or(model.frozen);
  model.trainable = table.strings("trainable");
  table.finish();
  if (model.trainable && !model.frozen.empty())
    throw table.error("trainable", "give model.frozen or model.trainable, not both");
}

void readLossScale(TableReader table, Recipe::Train::LossScale &scale) {
  auto read = [&](const char *key, double &field, double above, double below, const char *range) {
    const Setting *setting = table.get(key);
    field = setting ? setting->number().value_or(above) : field;
    if (!(field > above && field < below))
      throw table.expected(key, range);
  };
  using Limits = std::numeric_limits<float>;
  read("init_scale", scale.initScale, Limits::min(), Limits::max(),
       "a number above 0 that f32 holds");
  read("growth_factor", scale.growthFactor, 1, Limits::infinity(), "a number above 1");
  read("backoff_factor", scale.backoffFactor, 0, 1, "a number above 0 and below 1");
  table.read("growth_interval", scale.growthInterval, 1, kMaxCount);
  table.finish();
}

void readPrecision(TableReader &table, Recipe::Train &train) {
  table.read("precision", train.precision);
  if (!std::ranges::count(std::array{"f32", "tf32", "bf16", "f16"}, train.precision))
    throw table.expected("precision", R"("f32", "tf32", "bf16" or "f16")");
  train.keepF32 = table.strings("keep_f32").value_or(train.keepF32);
  if (train.precision == "f16")
    readLossScale(table.table("loss_scale"), train.lossScale);
  else if (table.get("loss_scale"))
    throw table.error("loss_scale", R"(only train.precision = "f16" scales the loss)");
}

void readTrain(TableReader table, Recipe::Train &train) {
  std::optional<int64_t> steps = table.integer("steps", 1, kMaxCount);
  std::optional<int64_t> epochs = table.integer("epochs", 1, kMaxCount);
  table.setUse("steps", KeyUse::Run);
  table.setUse("epochs", KeyUse::Run);
  if (steps && epochs)
    throw table.error("epochs", "give train.steps or train.epochs, not both");
  if (steps)
    train.length = {*steps, /*inEpochs=*/false};
  if (epochs)
    train.length = {*epochs, /*inEpochs=*/true};
  train.clipGradNorm = table.positiveNumber("clip_grad_norm");
  train.accumulate = table.integer("accumulate", 1, kMaxCount);
  readPrecision(table, train);
  table.read("fused_attention", train.fusedAttention);
  table.read("deterministic", train.deterministic);
  table.finish();
}

void readOptimizer(TableReader table, const Folder &folder, Recipe::Optimizer &optimizer) {
  table.read("name", optimizer.name);
  optimizer.source = table.path("source", folder);
  for (TableReader &group : table.tables("groups")) {
    std::vector<std::string> match = group.strings("match").value_or(std::vector<std::string>{});
    if (match.empty())
      throw group.expected("match", "a list of globs over parameter names");
    for (const char *key : {"name", "source"})
      if (group.get(key))
        throw group.error(key, "all groups use the same optimizer");
    optimizer.groups.push_back({std::move(match), group.rest()});
  }
  optimizer.keys = table.rest();
}

void readPreconditioner(TableReader table, const Folder &folder,
                        Recipe::Preconditioner &preconditioner) {
  table.read("name", preconditioner.name);
  if (preconditioner.name.empty())
    throw table.error("name", R"(missing; the library has "kfac")");
  preconditioner.source = table.path("source", folder);
  preconditioner.skipLayers = table.strings("skip_layers").value_or(preconditioner.skipLayers);
  table.read("include_lstm", preconditioner.includeLstm);
  preconditioner.keys = table.rest();
}

void readSchedule(TableReader table, const Folder &folder, Recipe::Schedule &schedule) {
  table.read("name", schedule.name);
  schedule.source = table.path("source", folder);
  table.read("restart_after", schedule.restartAfter, 0, kMaxCount);
  schedule.keys = table.rest();
}

SplitRule readSplitRule(TableReader &table) {
  SplitRule rule;
  rule.match = table.strings("match").value_or(rule.match);
  table.read("axis", rule.axis);
  const Setting *dim = table.get("dim");
  table.finish();
  if (rule.match.empty())
    throw table.expected("match", "a glob over the names of parameters, or a list of them");
  if (rule.axis != "tensor" && rule.axis != "expert" && rule.axis != "data")
    throw table.expected("axis", R"("tensor", "expert" or "data")");
  const std::string *word = dim ? dim->as<std::string>() : nullptr;
  if (!dim || (word && *word != "none"))
    throw table.expected("dim", R"(the number of a dimension, or "none")");
  if (!word)
    rule.dim = table.integer("dim", -kMaxRank, kMaxRank);
  return rule;
}

void readParallel(TableReader table, Recipe::Parallel &parallel) {
  table.read("data", parallel.data, 1, kMaxRanks);
  table.read("zero", parallel.zero, 0, 3);
  parallel.shardRanks = table.integer("shard_ranks", 1, kMaxRanks);
  table.read("tensor", parallel.tensor, 1, kMaxRanks / parallel.data);
  table.read("expert", parallel.expert, 1, kMaxRanks);
  for (auto [key, ranks] : {std::pair{"shard_ranks", parallel.shardRanks.value_or(1)},
                            std::pair{"expert", parallel.expert}})
    if (parallel.data % ranks != 0)
      throw table.expected(key,
                           fmt::format("a divisor of parallel.data, which is {}", parallel.data));
  for (TableReader &rule : table.tables("split"))
    parallel.split.push_back(readSplitRule(rule));
  table.read("gradient_compression", parallel.gradientCompression);
  if (!std::ranges::count(std::array{"none", "f16", "bf16"}, parallel.gradientCompression))
    throw table.expected("gradient_compression", R"("none", "f16" or "bf16")");
  parallel.gradientPredivideFactor = table.positiveNumber("gradient_predivide_factor").value_or(1);
  table.finish();
}

void readRecomputeRule(TableReader rule, Recipe::Memory &memory) {
  std::vector<std::string> globs = rule.strings("match").value_or(std::vector<std::string>());
  std::optional<int64_t> chunks = rule.integer("chunks", 1, kMaxCount);
  rule.finish();
  if (globs.empty())
    throw rule.expected("match", "a class name or a glob");
  for (const std::string &glob : globs) {
    memory.recompute.push_back(glob);
    if (chunks)
      memory.recomputeChunks[glob] = *chunks;
  }
}

void readRecompute(TableReader &table, Recipe::Memory &memory) {
  constexpr std::string_view kExpected =
      R"("none", "all", "auto" or a list of class names, globs and { match, chunks })";
  Setting *setting = table.get("recompute");
  if (auto *list = setting ? setting->as<Setting::List>() : nullptr) {
    for (size_t i = 0; i < list->size(); ++i) {
      if (Setting &item = (*list)[i]; item.as<Setting::Table>())
        readRecomputeRule({item, fmt::format("memory.recompute.{}", i)}, memory);
      else if (const auto *glob = item.as<std::string>())
        memory.recompute.push_back(*glob);
      else
        throw table.expected("recompute", kExpected);
    }
  } else if (setting && setting->as<Setting::Table>()) {
    readRecomputeRule(table.table("recompute"), memory);
  } else {
    if (setting && !setting->as<std::string>())
      throw table.expected("recompute", kExpected);
    std::string policy = "none";
    table.read("recompute", policy);
    memory.recomputeAll = policy == "all";
    memory.recomputeAuto = policy == "auto";
    if (policy != "none" && !memory.recomputeAll && !memory.recomputeAuto)
      throw table.expected("recompute", kExpected);
  }

  if (const Setting *level = table.get("recompute_level")) {
    memory.recomputeLevel = level->number();
    if (!(memory.recomputeLevel >= 0 && memory.recomputeLevel <= 1))
      throw table.expected("recompute_level", "a number from 0 to 1");
    if (!memory.recomputeAuto)
      throw table.error("recompute_level", R"(needs memory.recompute = "auto")");
  }
}

void readOffload(TableReader &table, Recipe::Memory &memory) {
  const std::vector<std::string> kinds = {"optimizer", "parameters", "activations"};
  for (const std::string &kind : table.strings("offload").value_or(std::vector<std::string>())) {
    if (std::ranges::find(kinds, kind) == kinds.end())
      throw table.error("offload", fmt::format(R"('{}' cannot be offloaded, only "optimizer", )"
                                               R"("parameters" and "activations"{})",
                                               kind, didYouMean(kind, kinds)));
    memory.offloadOptimizer |= kind == "optimizer";
    memory.offloadParameters |= kind == "parameters";
    memory.offloadActivations |= kind == "activations";
  }
}

void readMemory(TableReader table, const Folder &folder, Recipe::Memory &memory) {
  readRecompute(table, memory);
  readOffload(table, memory);
  memory.offloadDir = table.path("offload_dir", folder);
  table.setUse("offload_dir", KeyUse::Run);
  memory.overlap = readBytes(table, "overlap");
  memory.chunkRows = table.integer("chunk_rows", 0, kMaxCount);
  memory.budget = readBytes(table, "budget");
  table.finish();
}

/// Before all other keys, which a later version may have changed.
void checkFormatVersion(TableReader &table) {
  const int64_t version = table.integer("format_version", 1, kMaxCount).value_or(1);
  if (version > kRecipeFormatVersion)
    throw table.error("format_version",
                      fmt::format("the recipe has format version {}, newer than this dtc's {}; "
                                  "update dtc",
                                  version, kRecipeFormatVersion));
}

void readTarget(TableReader &table, std::string &target) {
  table.read("target", target);
  std::string kind = target.substr(0, target.find(':'));
  if ((kind != "cpu" && kind != "cuda") || target.ends_with(':'))
    throw table.expected(
        "target", R"("cpu", "cuda", or an architecture such as "cpu:x86-64-v3" or "cuda:sm_90")");
}

/// A length on the command line replaces the recipe's, in whichever unit that was given.
void dropReplacedLength(Setting &settings) {
  const Setting *steps = settings.find("train.steps");
  const Setting *epochs = settings.find("train.epochs");
  if (steps && epochs && (steps->origin == kCommandLine) != (epochs->origin == kCommandLine))
    TableReader(settings, "")
        .table("train")
        .erase(steps->origin == kCommandLine ? "epochs" : "steps");
}

void setOrigins(Setting &setting, const std::string &origin) {
  setting.origin = origin;
  if (auto *table = setting.as<Setting::Table>())
    for (auto &[key, child] : *table)
      setOrigins(child, origin);
  if (auto *list = setting.as<Setting::List>())
    for (Setting &item : *list)
      setOrigins(item, origin);
}

} // namespace

bool hasExtension(std::string_view path, std::string_view extension) {
  return std::ranges::equal(path.substr(path.size() - std::min(path.size(), extension.size())),
                            extension, {}, [](unsigned char c) { return std::tolower(c); });
}

int64_t Interval::steps(int64_t stepsPerEpoch) const {
  int64_t product = 0;
  if (__builtin_mul_overflow(count, inEpochs ? stepsPerEpoch : 1, &product))
    return std::numeric_limits<int64_t>::max();
  return product;
}

std::string Recipe::Data::fieldOf(const std::string &input) const {
  auto entry = inputs.find(input);
  return entry == inputs.end() ? input : entry->second;
}

Setting Recipe::read(const std::string &path) {
  if (!hasExtension(path, ".dt") && !hasExtension(path, ".pt2"))
    return parseToml(readSourceFile(path), path);
  Setting source{"./" + std::filesystem::path(path).filename().string(), path};
  Setting model{Setting::Table{{"source", source}}, path};
  return {Setting::Table{{"model", model}}, path};
}

Recipe Recipe::load(const std::string &path, const std::vector<std::string> &overrides) {
  return resolve(read(path), path, overrides);
}

Recipe Recipe::parse(std::string_view text, const std::string &path,
                     const std::vector<std::string> &overrides) {
  Setting settings = parseToml(text, path);
  // In a plan or a manifest, the lines of the recipe are not those of the file.
  if (!hasExtension(path, ".toml"))
    setOrigins(settings, path);
  return resolve(std::move(settings), path, overrides);
}

Recipe Recipe::resolve(Setting settings, const std::string &path,
                       const std::vector<std::string> &overrides) {
  Recipe recipe;
  recipe.written = printToml(settings);
  for (const std::string &assignment : overrides)
    applyOverride(settings, assignment);
  dropReplacedLength(settings);
  // The readers below add defaults to it, and make its paths absolute.
  const auto resolved = std::make_shared<Setting>(std::move(settings));
  for (RecipeKeys *keys : std::initializer_list<RecipeKeys *>{
           &recipe, &recipe.model, &recipe.data, &recipe.train, &recipe.optimizer,
           &recipe.preconditioner, &recipe.schedule, &recipe.parallel, &recipe.memory, &recipe.eval,
           &recipe.save, &recipe.log})
    keys->settings = resolved;
  Folder folder = std::filesystem::path(path).parent_path();
  TableReader root(*resolved, "");
  checkFormatVersion(root);
  root.read("seed", recipe.seed, 0, std::numeric_limits<int64_t>::max());
  root.setUse("seed", KeyUse::Run);
  readTarget(root, recipe.target);
  readModel(root.table("model"), folder, recipe.model);
  readData(root.table("data"), folder, recipe.target, recipe.data);
  readTrain(root.table("train"), recipe.train);
  if (recipe.train.accumulate > recipe.data.batchSize)
    throw recipe.error("train.accumulate",
                       fmt::format("a batch of {} cannot be cut into {} micro-batches",
                                   recipe.data.batchSize, *recipe.train.accumulate));
  readOptimizer(root.table("optimizer"), folder, recipe.optimizer);
  if (root.get("preconditioner"))
    readPreconditioner(root.table("preconditioner"), folder, recipe.preconditioner);
  readSchedule(root.table("schedule"), folder, recipe.schedule);
  const bool hadZero = recipe.find("parallel.zero"), hadRecompute = recipe.find("memory.recompute");
  readParallel(root.table("parallel"), recipe.parallel);
  readMemory(root.table("memory"), folder, recipe.memory);
  if (recipe.memory.budget && !hadZero)
    root.table("parallel").erase("zero");
  if (recipe.memory.budget && !hadRecompute)
    root.table("memory").erase("recompute");
  readEval(root.table("eval"), recipe.eval);
  readSave(root.table("save"), folder, recipe.save);
  readLog(root.table("log"), recipe.log);
  root.finish();
  recipe.uses = root.uses();
  if (recipe.model.source.empty())
    throw recipe.error("model.source", "missing; name a .dt or a .pt2 file");
  for (const std::string &assignment : overrides) {
    const std::string key = keyOf(assignment);
    const Setting *value = recipe.find(key);
    addOverride(recipe.overrides, value ? fmt::format("{}={}", key, value->str()) : assignment);
  }
  return recipe;
}

Recipe Recipe::with(const std::vector<std::string> &further) const {
  // The paths are absolute by now, so the recipe's own place no longer matters.
  Recipe recipe = resolve(*settings, /*path=*/"", further);
  recipe.written = written;
  recipe.eval.outputsOnly = eval.outputsOnly;
  for (const std::string &assignment : std::exchange(recipe.overrides, overrides))
    addOverride(recipe.overrides, assignment);
  return recipe;
}

KeyUse Recipe::useOf(std::string_view key) const {
  while (true) {
    if (const auto found = uses.find(key); found != uses.end())
      return found->second;
    const size_t dot = key.rfind('.');
    if (dot == std::string_view::npos)
      return KeyUse::Compiled;
    key = key.substr(0, dot);
  }
}

std::map<std::string, std::string> Recipe::sourceFiles() const {
  std::map<std::string, std::string> files = {{"model.source", model.source},
                                              {"model.eval_source", model.evalSource},
                                              {"optimizer.source", optimizer.source},
                                              {"preconditioner.source", preconditioner.source},
                                              {"schedule.source", schedule.source}};
  std::erase_if(files, [](const auto &file) { return file.second.empty(); });
  return files;
}

std::optional<double> RecipeKeys::number(std::string_view key) const {
  const Setting *setting = find(key);
  if (!setting)
    return std::nullopt;
  std::optional<double> value = setting->number();
  if (!value || !std::isfinite(*value))
    throw error(key, "expected a finite number, but found " + setting->str());
  return value;
}

const std::string &RecipeKeys::origin(std::string_view key) const {
  while (true) {
    if (const Setting *setting = find(key))
      return setting->origin;
    size_t dot = key.rfind('.');
    if (dot == std::string_view::npos)
      return settings->origin;
    key = key.substr(0, dot);
  }
}

InputError RecipeKeys::error(std::string_view key, std::string_view cause) const {
  return InputError("{}: {}: {}", origin(key), key, cause);
}

void Recipe::checkRunnable() const {
  if (data.train.empty())
    throw error("data.train", "missing; training needs data");
  if (!train.length)
    throw error("train.steps", "missing; give train.steps or train.epochs");
}

} // namespace dtc
