#include "driver/strategy.h"

namespace dtc {

Strategy Strategy::of(const Recipe &recipe) {
  const Recipe::Memory &memory = recipe.memory;
  return {.dataRanks = recipe.parallel.data,
          .tensorRanks = recipe.parallel.tensor,
          .expertRanks = recipe.parallel.expert,
          .shardRanks = recipe.parallel.shardRanks,
          .zeroStage = recipe.parallel.zero,
          .microBatches = recipe.train.accumulate.value_or(1),
          .recompute = memory.recomputeAll    ? Recompute::All
                       : memory.recomputeAuto ? Recompute::Auto
                                              : Recompute::Listed,
          .recomputeLevel = memory.recomputeLevel.value_or(0),
          .offloadsOptimizer = memory.offloadOptimizer,
          .offloadsParameters = memory.offloadParameters,
          .offloadsActivations = memory.offloadActivations,
          .overlapBytes = memory.overlap};
}

Setting::Table Strategy::choicesFor(const Recipe &recipe) const {
  Setting::List offloaded;
  for (const auto &[name, isOffloaded] : {std::pair{"optimizer", offloadsOptimizer},
                                          {"parameters", offloadsParameters},
                                          {"activations", offloadsActivations}})
    if (isOffloaded)
      offloaded.push_back({std::string(name)});
  const std::string policy = recompute == Recompute::All    ? "all"
                             : recompute == Recompute::Auto ? "auto"
                                                            : "none";
  Setting::Table choices;
  choices["parallel.zero"].value = zeroStage;
  choices["train.accumulate"].value = microBatches;
  choices["memory.offload"].value = std::move(offloaded);
  choices["memory.recompute"].value = policy;
  if (recompute == Recompute::Auto)
    choices["memory.recompute_level"].value = recomputeLevel;
  if (overlapBytes)
    choices["memory.overlap"].value = *overlapBytes;
  std::erase_if(choices, [&](const auto &choice) { return recipe.find(choice.first) != nullptr; });
  return choices;
}

} // namespace dtc
