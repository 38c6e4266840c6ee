#include "driver/budget/fit.h"

#include "driver/budget/search.h"
#include "formats/plan/overhead.h"
#include "formats/plan/target_kind.h"
#include "report/cost/estimate.h"
#include "report/cost/largest_buffers.h"
#include "report/cost/loader_bytes.h"
#include "support/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <functional>

namespace dtc::budget {
namespace {

using Recompute = Strategy::Recompute;
/// Gives one open setting one of its values.
using Rung = std::function<void(Strategy &)>;
/// The values of an open setting, from the one that should take the most memory.
using Ladder = std::vector<Rung>;
/// Each is "key = value".
using Lines = std::vector<std::string>;

template <typename T>
Ladder ladderOf(T Strategy::*member, const std::vector<std::type_identity_t<T>> &values) {
  Ladder ladder;
  ladder.reserve(values.size());
  for (const T &value : values)
    ladder.emplace_back([member, value](Strategy &strategy) { strategy.*member = value; });
  return ladder;
}

Ladder recomputeLadder(const Recipe::Memory &memory) {
  Ladder levels;
  for (const double level : {0.0, 0.3, 0.6, 1.0})
    levels.emplace_back([level](Strategy &strategy) {
      strategy.recompute = Recompute::Auto;
      strategy.recomputeLevel = level;
    });
  if (memory.find("memory.recompute"))
    return memory.recomputeAuto && !memory.recomputeLevel ? levels : Ladder();
  Ladder ladder = ladderOf(&Strategy::recompute, {Recompute::Listed, Recompute::All});
  ladder.insert(ladder.begin() + 1, levels.begin(), levels.end());
  return ladder;
}

/// About doubles from rung to rung, by divisors of a rank's rows where it has any near.
Ladder accumulateLadder(int64_t rows, FunctionRef<bool(int64_t)> isExact) {
  std::vector<int64_t> counts = {1};
  for (int64_t count = 1; count < rows;) {
    int64_t next = 2 * count;
    while (next <= 3 * count && rows % next != 0)
      ++next;
    count = std::min(rows % next == 0 ? next : 2 * count, rows);
    if (!isExact(count))
      break;
    counts.push_back(count);
  }
  return ladderOf(&Strategy::microBatches, counts);
}

/// Nothing, then the optimizer's state, then the parameters too, and then the activations too.
Ladder offloadLadder() {
  Ladder ladder;
  for (const int kinds : {0, 1, 2, 3})
    ladder.emplace_back([kinds](Strategy &strategy) {
      strategy.offloadsOptimizer = kinds > 0;
      strategy.offloadsParameters = kinds > 1;
      strategy.offloadsActivations = kinds > 2;
    });
  return ladder;
}

std::vector<Ladder> openLadders(const Recipe &recipe, FunctionRef<bool(int64_t)> isExact) {
  const int64_t ranks = recipe.parallel.data;
  std::vector<Ladder> ladders = {recomputeLadder(recipe.memory)};
  if (!recipe.find("parallel.zero") && ranks > 1)
    ladders.push_back(ladderOf(&Strategy::zeroStage, {0, 1, 2, 3}));
  if (!recipe.train.accumulate)
    ladders.push_back(accumulateLadder((recipe.data.batchSize + ranks - 1) / ranks, isExact));
  if (!recipe.find("memory.offload"))
    ladders.push_back(offloadLadder());
  if (!recipe.memory.overlap)
    ladders.push_back(ladderOf(&Strategy::overlapBytes, {std::nullopt, 0}));
  std::erase_if(ladders, [](const Ladder &ladder) { return ladder.empty(); });
  return ladders;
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
  return Hardware::choose(targetKindNamed(target.substr(0, colon)),
                          target.substr(std::min(colon + 1, target.size())));
}

} // namespace

int64_t peakBytesOf(const Recipe &recipe, const fb::PlanT &plan) {
  const int64_t loader =
      plan.target->kind == fb::TargetKind::Cpu ? loaderBytes(recipe.data, plan) : 0;
  return plan.arena_bytes + overheadBytes(plan) + loader;
}

Fit fit(const Recipe &recipe, FunctionRef<fb::PlanT(const Strategy &)> sketch,
        FunctionRef<bool(int64_t)> isExact) {
  const int64_t budget = recipe.memory.budget.value_or(0);
  const Hardware hardware = hardwareFor(recipe.target);
  const std::vector<Ladder> ladders = openLadders(recipe, isExact);
  std::vector<size_t> lengths(ladders.size());
  std::ranges::transform(ladders, lengths.begin(), &Ladder::size);
  auto strategyOf = [&](const Choice &choice) {
    Strategy strategy = Strategy::of(recipe);
    for (size_t i = 0; i < ladders.size(); ++i)
      ladders[i][choice[i]](strategy);
    return strategy;
  };

  const Trial best = search(lengths, budget, [&](Trial &trial) {
    const fb::PlanT plan = sketch(strategyOf(trial.choice));
    trial.bytes = peakBytesOf(recipe, plan);
    trial.seconds = StepEstimate::of(plan, hardware).seconds;
  });
  const Strategy chosen = strategyOf(best.choice);
  Lines lines;
  for (const auto &[key, value] : chosen.choicesFor(recipe))
    lines.push_back(fmt::format("{} = {}", key, value.str()));
  if (best.bytes > budget)
    throw recipe.error("memory.budget", refusal(budget, best, lines, sketch(chosen)));
  std::string report =
      fmt::format("# Each rank takes at most {} of its budget of {}{}\n", formatBytes(best.bytes),
                  formatBytes(budget), lines.empty() ? "." : ", with these choices:");
  for (const std::string &line : lines)
    report += line + "\n";
  return {recipe.with(lines), std::move(report)};
}

} // namespace dtc::budget
