#include "runtime/executor/executor.h"

#include "formats/plan/programs.h"
#include "formats/plan/traffic.h"
#include "runtime/device/cpu/cpu_device.h"
#include "runtime/device/cuda/cuda_device.h"
#include "support/convert.h"
#include "support/error.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace dtc {
namespace {

std::unique_ptr<Device> openDevice(const fb::PlanT &plan, Group &ranks,
                                   const ExecutorOptions &options) {
  switch (plan.target->kind) {
  case fb::TargetKind::Cpu:
    return cpu::openDevice(plan, options.path, ranks, options.threads,
                           options.offloadFolder.empty() ? "." : options.offloadFolder);
  case fb::TargetKind::Cuda:
    return cuda::openDevice(plan, options.path, ranks);
  }
  throw InputError("{}: target: its kind is unknown to this runtime", options.path);
}

std::optional<FailedCheck> failureOf(const fb::CheckT &check, int64_t status) {
  if (status == std::numeric_limits<int64_t>::max())
    return std::nullopt;
  std::string cause = check.message;
  if (const size_t at = cause.find("{}"); at != std::string::npos)
    cause.replace(at, 2, std::to_string(static_cast<int32_t>(status)));
  return FailedCheck{&check, status >> 32, cause};
}

template <typename T>
T fetch(Device &device, int64_t offset) {
  T value{};
  device.read(offset, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

bool environmentAsksForPoison() {
  const char *value = std::getenv("DTC_POISON_ARENA");
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

void fillAllMemory(Device &device, const fb::PlanT &plan, std::byte value) {
  constexpr int64_t kBlockBytes = int64_t{1} << 20;
  device.fill({0, plan.arena_bytes}, value);
  const std::vector<std::byte> block(kBlockBytes, value);
  for (int64_t done = 0; done < plan.offloaded_bytes; done += kBlockBytes)
    device.writeOffloaded(
        done, std::span(block).first(std::min(kBlockBytes, plan.offloaded_bytes - done)));
}

} // namespace

Executor::Executor(const fb::PlanT &plan, Group &ranks, const ExecutorOptions &options)
    : plan_(plan), path_(options.path), mesh_(Mesh::of(plan)), ranks_(ranks) {
  if (ranks.size() != mesh_.ranks())
    throw InputError("{}: mesh: the plan is for {} rank{}, but the launcher started {}", path_,
                     mesh_.ranks(), mesh_.ranks() == 1 ? "" : "s", ranks.size());
  device_ = openDevice(plan, ranks, options);
  for (const auto &program : plan.programs)
    programs_.try_emplace(program.get(), plan, *program);

  // Every floating-point type reads a run of these bytes as NaN.
  if (options.poisonArena || environmentAsksForPoison())
    fillAllMemory(*device_, plan, std::byte{0xFF});
  for (const auto &literal : plan.literals)
    device_->write(literal->offset, std::as_bytes(std::span(literal->data)));
  for (const auto &hyperparameter : plan.hyperparameters)
    hyperparameters_[hyperparameter->key] = hyperparameter->value;
  for (int axis = 0; axis < std::ssize(plan.mesh); ++axis)
    coordinates_["rank." + plan.mesh[axis]->name] = mesh_.coordinate(ranks.rank(), axis);
}

void Executor::setHyperparameter(const std::string &key, double value) {
  hyperparameters_.at(key) = value;
}

void Executor::start(const fb::ProgramT &program, const Scalars &scalars, Device::Filler load) {
  if (std::ssize(unfinished_) > device_->runsAhead())
    throw std::logic_error("too many runs are unfinished");
  issue(program, scalars, uploadsOf(program, mesh_), load);
  device_->requestDownload(downloadsOf(program, mesh_));
  unfinished_.push_back(&program);
}

Results Executor::finish() {
  const fb::ProgramT &program = *unfinished_.at(0);
  unfinished_.pop_front();
  Results results;
  device_->finishDownload([&](size_t index, const std::byte *bytes) {
    if (index < program.outputs.size()) {
      const TensorSpec spec = specOf(*program.outputs[index]);
      convertElements(spec.dtype, bytes, DType::F64,
                      results.outputs.emplace_back(spec.elements()).data(), spec.elements());
    } else if (!results.failed) {
      int64_t status = 0;
      std::memcpy(&status, bytes, sizeof status);
      results.failed = failureOf(*program.checks[index - program.outputs.size()], status);
    }
  });
  return results;
}

std::vector<const fb::CommandT *> Executor::trainingCommands() const {
  std::vector<const fb::CommandT *> commands;
  for (const fb::ProgramT *program : programsOf(plan_, fb::ProgramKind::Train))
    for (const InlinedProgram::Entry &entry : programs_.at(program).list())
      commands.push_back(entry.command);
  return commands;
}

void Executor::beginTiming() {
  device_->beginTiming();
  timed_.emplace();
}

std::vector<TimedCommand> Executor::endTiming() {
  std::vector<TimedCommand> timed = *std::exchange(timed_, std::nullopt);
  const std::vector<double> marks = device_->endTiming();
  for (size_t i = 0; i < timed.size(); ++i) {
    timed[i].begin = marks[2 * i];
    timed[i].end = marks[2 * i + 1];
  }
  return timed;
}

void Executor::run(const fb::ProgramT &program, const Scalars &scalars) {
  const std::vector<fb::Span> uploads = uploadsOf(program, mesh_);
  issue(program, scalars, std::span(uploads).first(program.scalars.size()),
        [](size_t, std::byte *) {});
}

void Executor::issue(const fb::ProgramT &program, const Scalars &scalars,
                     std::span<const fb::Span> uploads, Device::Filler load) {
  device_->upload(uploads, [&](size_t index, std::byte *bytes) {
    if (index >= program.scalars.size())
      return load(index - program.scalars.size(), bytes);
    const int64_t bits = bitsOf(*program.scalars[index], program, scalars);
    std::memcpy(bytes, &bits, sizeof bits);
  });
  const bool isTimed = timed_ && program.kind == fb::ProgramKind::Train;
  timedStep_ = isTimed ? std::optional(scalars.step) : std::nullopt;
  program_ = &programs_.at(&program);
  iterations_.clear();
  runCommands(program_->commands());
}

int64_t Executor::bitsOf(const fb::ScalarT &scalar, const fb::ProgramT &program,
                         const Scalars &scalars) const {
  const std::initializer_list<std::pair<std::string_view, int64_t>> counters = {
      {"seed", scalars.seed},
      {"step", scalars.step},
      {"total_steps", scalars.totalSteps},
      {"steps_per_epoch", scalars.stepsPerEpoch},
      {"data_start", scalars.dataStart},
      {"batch_index", scalars.batchIndex},
      {"rows", scalars.rows.value_or(program.batch_size)}};
  for (const auto &[name, value] : counters)
    if (name == scalar.name)
      return value;
  if (auto found = coordinates_.find(scalar.name); found != coordinates_.end())
    return found->second;
  if (auto found = hyperparameters_.find(scalar.name); found != hyperparameters_.end())
    return std::bit_cast<int64_t>(found->second);
  throw InputError("{}: scalar '{}': the plan is invalid: nothing gives it a value", path_,
                   scalar.name);
}

// The host does the control flow. On a device that runs behind it, the host asks for each condition
// as soon as it is computed, so that the device has other work while the answer travels.
void Executor::runCommands(const Commands &commands) {
  const auto [entry, isNew] = segments_.try_emplace(&commands);
  // Where strides move the buffers, it is not known which command writes a condition last.
  if (isNew)
    entry->second = segmentsOf(commands, *program_,
                               /*readsEarly=*/device_->runsAhead() > 0 && iterations_.empty());
  for (const Segment &segment : entry->second) {
    if (segment.needsHost)
      runOnHost(*segment.commands.front());
    else if (!segment.commands.empty())
      device_->runSegment(&*keys_.insert({segment.commands.data(), iterations_}).first,
                          [&] { runOnDevice(segment.commands); });
    for (const fb::Buffer *condition : segment.settled)
      device_->requestCondition(toSpan(*condition));
  }
}

void Executor::runOnHost(const fb::CommandT &command) {
  std::optional<int64_t> condition;
  if (const fb::Buffer *buffer = conditionOf(command))
    condition = device_->awaitCondition(toSpan(*buffer));
  if (const auto *branch = command.action.AsIf()) {
    bool &isTaken = predicates_[branch->predicate.offset()];
    isTaken = condition.value_or(isTaken) != 0;
    if (isTaken)
      runCommands(branch->body);
    return;
  }
  const fb::RepeatT &repeat = *command.action.AsRepeat();
  runRepeat(repeat, std::min(repeat.count, condition.value_or(repeat.count)), [&](int64_t i) {
    if (!program_->hasStrides(repeat))
      return runCommands(repeat.body);
    iterations_.push_back(i);
    runCommands(repeat.body);
    iterations_.pop_back();
  });
}

void Executor::runRepeat(const fb::RepeatT &repeat, int64_t count,
                         FunctionRef<void(int64_t)> body) {
  program_->iterate(repeat, count, [&](int64_t i) {
    if (repeat.counter)
      device_->storeCounter(repeat.counter->offset(), i);
    body(i);
  });
}

void Executor::runOnDevice(CommandRange commands) {
  for (const auto &command : commands) {
    const fb::ActionUnion &action = command->action;
    if (const auto *repeat = action.AsRepeat()) {
      runRepeat(*repeat, repeat->count, [&](int64_t) { runOnDevice(repeat->body); });
    } else if (const auto *signal = action.AsSignal()) {
      device_->signal(signal->event, command->stream);
    } else if (const auto *wait = action.AsWait()) {
      device_->wait(wait->event, command->stream);
    } else {
      device_->label(command->module_);
      if (timedStep_) {
        timed_->push_back({command.get(), *timedStep_});
        device_->markTime(command->stream);
      }
      runWork(*command);
      if (timedStep_)
        device_->markTime(command->stream);
    }
  }
}

void Executor::runWork(const fb::CommandT &command) {
  const fb::ActionUnion &action = command.action;
  if (const auto *launch = action.AsLaunch())
    device_->launch(*launch, command.stream);
  else if (const auto *copy = action.AsCopy())
    device_->copy(*copy, command.stream);
  else if (const auto *swapIn = action.AsSwapIn())
    device_->swapIn(*swapIn, command.stream);
  else if (const auto *swapOut = action.AsSwapOut())
    device_->swapOut(*swapOut, command.stream);
  else
    device_->collectives().run(*action.AsCollective(), device_->arena(), command.stream);
}

std::optional<FailedCheck> Executor::failedCheck(const fb::ProgramT &program) const {
  for (const auto &check : program.checks)
    if (auto failed = failureOf(*check, fetch<int64_t>(*device_, check->offset)))
      return failed;
  return std::nullopt;
}

} // namespace dtc
