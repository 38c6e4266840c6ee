#include "driver/budget/fit.h"

#include "driver/budget/search.h"
#include "formats/plan/overhead.h"
#include "report/cost/estimate.h"
#include "report/cost/largest_buffers.h"
#include "runtime/data/resources.h"
#include "support/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace dtc::budget {
namespace {

/// Each is "key = value".
using Lines = std::vector<std::string>;
/// The values of an open setting, from the one that should take the most memory.
using Ladder = std::vector<Lines>;

Ladder ladderOf(std::string_view key, std::initializer_list<std::string_view> values) {
  Ladder ladder;
  for (std::string_view value : values)
    ladder.push_back({fmt::format("{} = {}", key, value)});
  return ladder;
}

Ladder recomputeLadder(const Recipe &recipe) {
  Ladder levels = ladderOf("memory.recompute_level", {"0.0", "0.3", "0.6", "1.0"});
  if (recipe.find("memory.recompute"))
    return recipe.memory.recomputeAuto && !recipe.memory.recomputeLevel ? levels : Ladder();
  Ladder ladder = ladderOf("memory.recompute", {R"("none")", R"("all")"});
  for (Lines &level : levels)
    level.insert(level.begin(), R"(memory.recompute = "auto")");
  ladder.insert(ladder.begin() + 1, levels.begin(), levels.end());
  return ladder;
}

/// About doubles from rung to rung, by divisors of a rank's rows where it has any near.
Ladder accumulateLadder(const Recipe &recipe, FunctionRef<bool(int64_t)> isExact) {
  const int64_t rows = (recipe.data.batchSize + recipe.parallel.data - 1) / recipe.parallel.data;
  Ladder ladder = ladderOf("train.accumulate", {"1"});
  for (int64_t count = 1; count < rows;) {
    int64_t next = 2 * count;
    while (next <= 3 * count && rows % next != 0)
      ++next;
    count = std::min(rows % next == 0 ? next : 2 * count, rows);
    if (!isExact(count))
      break;
    ladder.push_back({fmt::format("train.accumulate = {}", count)});
  }
  return ladder;
}

std::vector<Ladder> openLadders(const Recipe &recipe, FunctionRef<bool(int64_t)> isExact) {
  std::vector<Ladder> ladders = {recomputeLadder(recipe)};
  if (!recipe.find("parallel.zero"))
    ladders.push_back(recipe.parallel.data > 1 ? ladderOf("parallel.zero", {"0", "1", "2", "3"})
                                               : ladderOf("parallel.zero", {"0"}));
  if (!recipe.train.accumulate)
    ladders.push_back(accumulateLadder(recipe, isExact));
  if (!recipe.find("memory.offload"))
    ladders.push_back(
        ladderOf("memory.offload", {"[]", R"(["optimizer"])", R"(["optimizer", "parameters"])",
                                    R"(["optimizer", "parameters", "activations"])"}));
  if (!recipe.memory.overlap)
    ladders.push_back({{}, {"memory.overlap = 0"}});
  std::erase(ladders, Ladder());
  return ladders;
}

Lines linesOf(const std::vector<Ladder> &ladders, const Choice &choice) {
  Lines lines;
  for (size_t i = 0; i < ladders.size(); ++i)
    lines.insert(lines.end(), ladders[i][choice[i]].begin(), ladders[i][choice[i]].end());
  std::ranges::sort(lines);
  return lines;
}

Recipe withLines(const Recipe &recipe, Lines lines) {
  for (std::string &line : lines)
    line.replace(line.find(" = "), 3, "=");
  return Recipe::parse(recipe.toToml(), recipe.origin(""), lines);
}

std::string refusal(int64_t budget, const Trial &smallest, const Lines &lines,
                    const fb::PlanT &plan) {
  constexpr int64_t kMebibyte = 1 << 20;
  constexpr size_t kBuffersShown = 5;
  std::string text = fmt::format(
      R"(the job does not fit {}; the smallest budget that works is "{}MiB": {} planned, and {} )"
      "of overhead",
      formatBytes(budget), (smallest.bytes + kMebibyte - 1) / kMebibyte,
      formatBytes(plan.arena_bytes), formatBytes(smallest.bytes - plan.arena_bytes));
  if (!lines.empty())
    text += fmt::format(", with\n    {}", fmt::join(lines, "\n    "));
  text += "\n  The largest buffers are then:";
  for (const LargeBuffer &buffer : largestBuffers(plan, kBuffersShown))
    text += fmt::format("\n    {:>10}  {}", formatBytes(buffer.bytes), buffer.description);
  return text;
}

Hardware hardwareFor(std::string_view target) {
  const size_t colon = std::min(target.find(':'), target.size());
  return Hardware::choose(target.substr(0, colon),
                          target.substr(std::min(colon + 1, target.size())));
}

} // namespace

int64_t peakBytesOf(const Recipe &recipe, const fb::PlanT &plan) {
  const int64_t loader = recipe.target.starts_with("cpu") ? data::loaderBytes(recipe, plan) : 0;
  return plan.arena_bytes + overheadBytes(recipe.target, plan) + loader;
}

Fit fit(const Recipe &recipe, FunctionRef<fb::PlanT(const Recipe &)> sketch,
        FunctionRef<bool(int64_t)> isExact) {
  const int64_t budget = recipe.memory.budget.value_or(0);
  const Hardware hardware = hardwareFor(recipe.target);
  const std::vector<Ladder> ladders = openLadders(recipe, isExact);
  std::vector<size_t> lengths(ladders.size());
  std::ranges::transform(ladders, lengths.begin(), &Ladder::size);

  const Trial best = search(lengths, budget, [&](Trial &trial) {
    const fb::PlanT plan = sketch(withLines(recipe, linesOf(ladders, trial.choice)));
    trial.bytes = peakBytesOf(recipe, plan);
    trial.seconds = StepEstimate::of(plan, hardware).seconds;
  });
  const Lines lines = linesOf(ladders, best.choice);
  Recipe settled = withLines(recipe, lines);
  if (best.bytes > budget)
    throw recipe.error("memory.budget", refusal(budget, best, lines, sketch(settled)));
  std::string report =
      fmt::format("# Each rank takes at most {} of its budget of {}{}\n", formatBytes(best.bytes),
                  formatBytes(budget), lines.empty() ? "." : ", with these choices:");
  for (const std::string &line : lines)
    report += line + "\n";
  return {std::move(settled), std::move(report)};
}

} // namespace dtc::budget
