// Gathers the data from which the scripts in page/ build the page.
#include "report/page/page.h"

#include "formats/plan/shard.h"
#include "report/cost/costs.h"
#include "report/cost/estimate.h"
#include "report/cost/work.h"
#include "report/page/dataflow.h"
#include "report/page_sources.h.inc"
#include "support/error.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace dtc {
namespace {

using nlohmann::json;

std::string_view nameOf(Dataflow::Kind kind) {
  constexpr std::array kNames = {"batch",      "weights",  "gradients", "activations",
                                 "recomputed", "backward", "update"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view nameOf(fb::Role role) {
  return role == fb::Role::Parameter   ? "parameter"
         : role == fb::Role::Copy      ? "copy"
         : role == fb::Role::Optimizer ? "optimizer"
                                       : "buffer";
}

json summaryOf(const fb::PlanT &plan, const Costs &costs, const Hardware &hardware) {
  json mesh = json::array();
  for (const auto &axis : plan.mesh)
    mesh.push_back({{"name", axis->name}, {"size", axis->size}});
  const StepEstimate step = StepEstimate::of(plan, hardware);
  return {{"version", plan.compiler_version},
          {"target", plan.target->kind},
          {"architecture", plan.target->architecture},
          {"device", hardware.device.name},
          {"network", costs.ranks > hardware.device.ranksPerHost ? hardware.network.name : ""},
          {"mesh", mesh},
          {"ranks", costs.ranks},
          {"batchSize", plan.train->batch_size},
          {"microBatches", plan.train->micro_batches},
          {"parameters", costs.parameters},
          {"trainableParameters", costs.trainableParameters},
          {"plannedBytes", costs.plannedBytes},
          {"overheadBytes", costs.overheadBytes},
          {"offloadedBytes", costs.offloadedBytes},
          {"flops", costs.flops()},
          {"recomputedFlops", costs.flopsOf(fb::Phase::Recompute)},
          {"kernels", plan.kernels.size()},
          {"launches", costs.launches},
          {"seconds", step.seconds},
          {"exposedSeconds", step.exposedCommunication},
          {"bytesSent", step.bytesSent}};
}

/// What the arena holds all through the step. It lies before the temporaries, or after them.
json residentOf(const fb::PlanT &plan, const Costs &costs) {
  int64_t before = plan.arena_bytes;
  for (const auto &temporary : plan.train->temporaries)
    before = std::min(before, temporary->offset);
  const int64_t parameters =
      costs.parameterBytes - costs.offloadedParameterBytes + costs.residentCopyBytes;
  const int64_t optimizer = costs.optimizerBytes - costs.offloadedOptimizerBytes;
  return {{"parameters", parameters},
          {"optimizer", optimizer},
          {"buffers", before - parameters - optimizer},
          {"workspace", plan.workspace ? plan.arena_bytes - plan.workspace->offset() : 0}};
}

json statesOf(const fb::PlanT &plan) {
  const Mesh mesh = Mesh::of(plan);
  json states = json::array();
  for (const auto &state : plan.state) {
    const fb::TensorT &tensor = *state->tensor;
    json splits = json::array();
    for (const auto &split : tensor.splits)
      splits.push_back({{"axis", split->axis},
                        {"dim", split->dim},
                        {"size", split->size},
                        {"stride", split->stride}});
    const int holder = tensor.owners.empty() ? 0 : tensor.owners.front();
    states.push_back({{"name", tensor.name},
                      {"aliases", state->aliases},
                      {"role", nameOf(state->role)},
                      {"trainable", state->trainable},
                      {"offloaded", state->offloaded},
                      {"dtype", dtc::nameOf(toDType(tensor.dtype))},
                      {"shape", tensor.shape},
                      {"local", Shard::of(tensor, mesh, holder).shape},
                      {"bytes", spanOf(tensor, mesh).bytes()},
                      {"splits", splits},
                      {"owners", tensor.owners.size()}});
  }
  return states;
}

json commandsOf(const fb::PlanT &plan, const Dataflow &flow) {
  json commands = json::array();
  for (const auto &[command, sources, states, inputs] : flow.commands) {
    const Work work = Work::of(*command, plan);
    const auto *collective = command->action.AsCollective();
    commands.push_back({{"name", operationOf(*command, plan)},
                        {"kind", work.kind},
                        {"detail", collective ? plan.mesh[collective->axis]->name : work.shape},
                        {"bytes", work.bytes},
                        {"flops", command->flops},
                        {"phase", dtc::nameOf(command->phase)},
                        {"stream", dtc::nameOf(command->stream)},
                        {"module", command->module_},
                        {"source", command->source},
                        {"sources", sources},
                        {"states", states},
                        {"inputs", inputs}});
  }
  return commands;
}

json valuesOf(const Dataflow &flow) {
  json values = json::array();
  for (const auto &[place, first, last, maker, kind] : flow.values)
    values.push_back({{"kind", nameOf(kind)},
                      {"type", TensorSpec{toDType(place->dtype), place->shape}.str()},
                      {"bytes", place->bytes},
                      {"first", first},
                      {"last", last},
                      {"maker", maker ? json(*maker) : json()}});
  return values;
}

json timelineOf(const Timeline &timeline, const Dataflow &flow) {
  std::unordered_map<const fb::CommandT *, size_t> numbers;
  for (const Dataflow::Command &node : flow.commands)
    numbers.emplace(node.command, numbers.size());
  json runs = json::array(), loops = json::array();
  for (const auto &[command, start, end] : timeline.runs)
    runs.push_back({{"command", numbers.at(command)}, {"start", start}, {"end", end}});
  for (const auto &[firstRun, endRun, count, start, period] : timeline.loops)
    loops.push_back({{"firstRun", firstRun},
                     {"endRun", endRun},
                     {"count", count},
                     {"start", start},
                     {"period", period}});
  return {{"seconds", timeline.seconds}, {"runs", runs}, {"loops", loops}};
}

json dataOf(const fb::PlanT &plan, const std::string &path, const Hardware &hardware) {
  const Costs costs = Costs::of(plan);
  const Dataflow flow = Dataflow::of(plan);
  json modules = json::array(), inputs = json::array();
  for (const auto &module : plan.modules)
    modules.push_back({{"path", module->path}, {"className", module->class_name}});
  for (const auto &input : plan.train->inputs)
    inputs.push_back({{"name", input->name}, {"type", specOf(*input).str()}});
  auto timeline = [&](bool takesBranches) {
    return timelineOf(Timeline::of(plan, hardware, takesBranches), flow);
  };
  return {{"name", std::filesystem::path(path).filename().string()},
          {"summary", summaryOf(plan, costs, hardware)},
          {"resident", residentOf(plan, costs)},
          {"modules", modules},
          {"inputs", inputs},
          {"states", statesOf(plan)},
          {"commands", commandsOf(plan, flow)},
          {"values", valuesOf(flow)},
          {"usualStep", timeline(false)},
          {"fullStep", timeline(true)}};
}

/// With no "<", no name can end the element that holds the data.
std::string asScriptText(const json &data) {
  std::string text;
  for (char c : data.dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace))
    if (c == '<')
      text += "\\u003c";
    else
      text += c;
  return text;
}

} // namespace

std::string inspectAsHtml(const fb::PlanT &plan, const std::string &path,
                          const HardwareNames &assumed) {
  if (plan.train->temporaries.empty())
    throw InputError("{}: the plan does not describe its memory, as --html needs; compile it again",
                     path);
  const Hardware hardware = Hardware::choose(plan.target->kind, plan.target->architecture, assumed);
  std::string page(kPageHtml);
  auto fill = [&](std::string_view blank, std::string_view text) {
    page.replace(page.find(blank), blank.size(), text);
  };
  fill("/*style*/", kPageStyle);
  fill("/*script*/", kPageScript);
  // Last, since it may hold anything.
  fill("/*data*/", asScriptText(dataOf(plan, path, hardware)));
  return page;
}

} // namespace dtc
