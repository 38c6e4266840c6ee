#include "runtime/train/summary.h"

#include "runtime/device/cuda/cuda_device.h"
#include "support/file.h"
#include "support/versions.h"

#include <nlohmann/json.hpp>

namespace dtc {

void writeSummary(const std::string &path, const Summary &summary, const Executor &executor) {
  using nlohmann::ordered_json;
  Group &ranks = executor.ranks();
  const std::vector<std::string> devices = ranks.gather(executor.device().description());
  std::vector<int64_t> peaks;
  for (const std::string &peak : ranks.gather(std::to_string(executor.device().peakBytes())))
    peaks.push_back(std::stoll(peak));
  if (ranks.rank() != 0)
    return;

  const fb::PlanT &plan = executor.plan();
  ordered_json report = {
      {"steps", summary.steps},
      {"total_steps", summary.totalSteps},
      {"seconds", summary.seconds},
      {"examples_per_second", summary.examplesPerSecond},
      {"data_seconds", summary.dataSeconds},
      {"save_seconds", summary.saveSeconds},
      {"background_saves", summary.savesInBackground},
      {"versions", {{"compiler", plan.compiler_version}, {"runtime", releaseVersion()}}},
      {"ranks", ranks.size()},
      {"devices", devices},
      {"planned_bytes", std::vector<int64_t>(ranks.size(), plan.arena_bytes)},
      {"peak_bytes", peaks}};
  if (plan.target->kind == fb::TargetKind::Cuda)
    for (const cuda::LoadedLibrary &library : cuda::loadedLibraries())
      report["libraries"][library.name] = {{"version", library.version}, {"path", library.path}};
  if (const std::optional<Progress::Best> &best = summary.best)
    report["best"] = {{"metric", best->metric}, {"step", best->step}, {"value", best->value}};
  writeFileAtomically(path,
                      report.dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n");
}

} // namespace dtc
