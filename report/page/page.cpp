// Gathers the data from which the scripts in page/ build the page.
#include "report/page/page.h"

#include "formats/plan/programs.h"
#include "formats/plan/shard.h"
#include "formats/plan/target_kind.h"
#include "report/cost/costs.h"
#include "report/cost/estimate.h"
#include "report/cost/work.h"
#include "report/page_sources.h.inc"
#include "support/error.h"

#include <filesystem>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace dtc {
namespace {

using nlohmann::json;

std::string_view nameOf(fb::ValueKind kind) {
  constexpr std::array kNames = {"batch",      "weights",  "gradients", "activations",
                                 "recomputed", "backward", "update"};
  static_assert(kNames.size() == static_cast<size_t>(fb::ValueKind::MAX) + 1);
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view nameOf(fb::Role role) {
  return role == fb::Role::Parameter   ? "parameter"
         : role == fb::Role::Copy      ? "copy"
         : role == fb::Role::Optimizer ? "optimizer"
                                       : "buffer";
}

json summaryOf(const fb::PlanT &plan, const fb::ProgramT &program, const Costs &costs,
               const Hardware &hardware) {
  json mesh = json::array();
  for (const auto &axis : plan.mesh)
    mesh.push_back({{"name", axis->name}, {"size", axis->size}});
  const StepEstimate step = StepEstimate::of(plan, program, hardware);
  return {{"version", plan.compiler_version},
          {"target", dtc::nameOf(plan.target->kind)},
          {"architecture", plan.target->architecture},
          {"device", hardware.device.name},
          {"network", costs.ranks > hardware.device.ranksPerHost ? hardware.network.name : ""},
          {"mesh", mesh},
          {"ranks", costs.ranks},
          {"batchSize", program.batch_size},
          {"microBatches", program.micro_batches},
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
json residentOf(const fb::PlanT &plan, const fb::DataflowT &flow, const Costs &costs) {
  const int64_t parameters =
      costs.parameterBytes - costs.offloadedParameterBytes + costs.residentCopyBytes;
  const int64_t optimizer = costs.optimizerBytes - costs.offloadedOptimizerBytes;
  return {{"parameters", parameters},
          {"optimizer", optimizer},
          {"buffers", flow.offset - parameters - optimizer},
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
                      {"master", state->master},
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

using Entries = std::vector<InlinedProgram::Entry>;

json commandsOf(const fb::PlanT &plan, const Entries &entries, const fb::DataflowT &flow) {
  json commands = json::array();
  for (const InlinedProgram::Entry &entry : entries) {
    const fb::CommandT *command = entry.command;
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
                        {"sources", json::array()},
                        {"states", json::array()},
                        {"inputs", json::array()}});
  }
  auto addReads = [&](const char *key, const std::vector<fb::Read> &reads) {
    for (const fb::Read &read : reads)
      commands[read.command()][key].push_back(read.index());
  };
  addReads("sources", flow.result_reads);
  addReads("states", flow.state_reads);
  addReads("inputs", flow.input_reads);
  return commands;
}

json valuesOf(const fb::DataflowT &flow) {
  json values = json::array();
  for (const fb::Value &value : flow.values) {
    const fb::ValueTypeT &type = *flow.types[value.type()];
    values.push_back({{"kind", nameOf(value.kind())},
                      {"type", TensorSpec{toDType(type.dtype), type.shape}.str()},
                      {"bytes", type.bytes},
                      {"first", value.first()},
                      {"last", value.last()},
                      {"maker", value.producer() < 0 ? json() : json(value.producer())}});
  }
  return values;
}

json timelineOf(const Timeline &timeline, const Entries &entries) {
  std::unordered_map<const fb::CommandT *, size_t> numbers;
  for (const InlinedProgram::Entry &entry : entries)
    numbers.emplace(entry.command, numbers.size());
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
  const fb::ProgramT &program = trainingProgram(plan);
  const fb::DataflowT &flow = *program.dataflow;
  const Costs costs = Costs::of(plan, program);
  const InlinedProgram inlined(plan, program);
  const Entries entries = inlined.list();
  json modules = json::array(), inputs = json::array();
  for (const auto &module : plan.modules)
    modules.push_back({{"path", module->path}, {"className", module->class_name}});
  for (const auto &input : program.inputs)
    inputs.push_back({{"name", input->name}, {"type", specOf(*input).str()}});
  auto timeline = [&](bool takesBranches) {
    return timelineOf(Timeline::of(plan, inlined, hardware, takesBranches), entries);
  };
  return {{"name", std::filesystem::path(path).filename().string()},
          {"summary", summaryOf(plan, program, costs, hardware)},
          {"resident", residentOf(plan, flow, costs)},
          {"modules", modules},
          {"inputs", inputs},
          {"states", statesOf(plan)},
          {"commands", commandsOf(plan, entries, flow)},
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
  if (!trainingProgram(plan).dataflow)
    throw InputError("{}: the plan is invalid: its training program has no dataflow", path);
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
