#include "formats/recipe/loop_tables.h"

#include <algorithm>
#include <limits>
#include <set>
#include <sstream>

namespace dtc {
namespace {

using Metric = Recipe::Eval::Metric;

constexpr int64_t kMaxCount = int64_t{1} << 40;
constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

/// One number stands for a list of one.
std::vector<int64_t> readK(TableReader &table, std::vector<int64_t> fallback) {
  const Setting *setting = table.get("k");
  if (!setting)
    return fallback;
  const auto *list = setting->as<Setting::List>();
  std::vector<int64_t> values;
  for (const Setting &item : list ? *list : Setting::List{*setting})
    values.push_back(item.as<int64_t>() ? *item.as<int64_t>() : 0);
  if (values.empty() || std::ranges::min(values) < 1 || std::ranges::max(values) > kMaxInt)
    throw table.expected("k", "whole numbers above 0, such as [1, 5]");
  return values;
}

Metric readMetric(TableReader &table) {
  Metric metric;
  auto readOperand = [&](const std::string &key, std::string name = "") {
    if (table.get(key) || !name.empty())
      table.read(key, name);
    if (name.empty())
      throw table.expected(key, "the name of one of the model's outputs");
    metric.operands.push_back(name);
  };
  const Setting *setting = table.get("name");
  const std::string name = setting && setting->as<std::string>() ? *setting->as<std::string>() : "";
  if (name == "top_k") {
    readOperand("logits", "logits");
    readOperand("labels");
    metric.k = readK(table, {1, 5});
    table.read("ignore_index", metric.ignoreIndex, -kMaxInt, kMaxInt);
  } else if (name == "perplexity") {
    metric.kind = Metric::Kind::Perplexity;
    readOperand("loss", "loss");
  } else if (name == "retrieval") {
    metric.kind = Metric::Kind::Retrieval;
    readOperand("queries");
    readOperand("keys");
    if (table.get("labels"))
      readOperand("labels");
    metric.k = readK(table, {1, 5, 10});
    table.read("normalize", metric.normalize);
  } else {
    throw table.expected("name", R"("top_k", "perplexity" or "retrieval")");
  }
  table.read("prefix", metric.prefix);
  table.finish();
  return metric;
}

/// A string such as "10 minutes". Empty for any other value.
std::optional<int64_t> readSeconds(TableReader &table, const std::string &key) {
  const Setting *setting = table.get(key);
  std::istringstream words(setting && setting->as<std::string>() ? *setting->as<std::string>()
                                                                 : "");
  int32_t count = 0;
  std::string unit, rest;
  if (!(words >> count >> unit) || words >> rest || count < 1)
    return std::nullopt;
  for (const auto &[name, seconds] :
       {std::pair<std::string, int64_t>{"second", 1}, {"minute", 60}, {"hour", 3600}})
    if (unit == name || unit == name + "s")
      return count * seconds;
  return std::nullopt;
}

Recipe::Save::Best readBest(TableReader table) {
  Recipe::Save::Best best{.metric = "loss"};
  table.read("metric", best.metric);
  // Nothing says which way a model's own metric improves.
  std::string mode = best.metric == "loss" ? "min" : "";
  if (table.get("mode") || !mode.empty())
    table.read("mode", mode);
  table.finish();
  if (mode != "min" && mode != "max")
    throw table.expected("mode", R"("min" or "max")");
  best.maximizes = mode == "max";
  return best;
}

} // namespace

std::vector<std::string> Recipe::Eval::Metric::names() const {
  if (kind == Kind::Perplexity)
    return {prefix + "perplexity"};
  std::vector<std::string> result;
  result.reserve(k.size() + 2);
  for (int64_t count : k)
    result.push_back(
        fmt::format("{}{}_{}", prefix, kind == Kind::TopK ? "top" : "retrieval_at", count));
  if (kind == Kind::Retrieval)
    result.insert(result.end(), {prefix + "mean_rank", prefix + "median_rank"});
  return result;
}

void readEval(TableReader table, Recipe::Eval &eval) {
  eval.every = table.interval("every").value_or(eval.every);
  table.setUse("every", KeyUse::Loop);
  eval.batchSize = table.integer("batch_size", 1, kMaxInt);
  std::set<std::string> names;
  for (TableReader &entry : table.tables("metrics"))
    for (const std::string &name : eval.metrics.emplace_back(readMetric(entry)).names())
      if (!names.insert(name).second)
        throw entry.error("name", fmt::format("'{}' would be reported twice; `prefix` tells two "
                                              "metrics of one kind apart",
                                              name));
  eval.outputs = table.strings("outputs").value_or(eval.outputs);
  table.finish();
}

void readSave(TableReader table, const std::filesystem::path &folder, Recipe::Save &save) {
  table.setUse(KeyUse::Loop);
  save.everySeconds = readSeconds(table, "every");
  if (!save.everySeconds)
    save.every = table.interval("every");
  table.read("keep", save.keep, 1, kMaxCount);
  table.setUse("keep", KeyUse::Run);
  save.dir = table.path("dir", folder);
  table.setUse("dir", KeyUse::Run);
  if (table.get("best"))
    save.best = readBest(table.table("best"));
  table.read("background", save.background);
  table.finish();
}

void readLog(TableReader table, Recipe::Log &log) {
  table.setUse(KeyUse::Loop);
  table.read("window", log.window, 1, kMaxCount);
  if (const Setting *setting = table.get("smoothing")) {
    log.smoothing = setting->number().value_or(-1);
    if (!(log.smoothing >= 0 && log.smoothing < 1))
      throw table.expected("smoothing", "a number from 0 to below 1");
  }
  table.read("grad_norm", log.gradNorm);
  table.setUse("grad_norm", KeyUse::Compiled);
  table.read("hyperparameters", log.hyperparameters);
  table.read("tensorboard", log.tensorboard);
  table.finish();
}

} // namespace dtc
