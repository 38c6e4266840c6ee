#include "runtime/executor/executor.h"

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
  if (plan.target->kind == "cpu")
    return cpu::openDevice(plan, options.path, ranks, options.threads,
                           options.offloadFolder.empty() ? "." : options.offloadFolder);
  if (plan.target->kind == "cuda")
    return cuda::openDevice(plan, options.path, ranks);
  throw InputError("{}: target: this runtime cannot run a plan for '{}'", options.path,
                   plan.target->kind);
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

void copyShared(DType dtype, const Shard &from, const std::byte *source, const Shard &to,
                std::byte *target) {
  const int64_t bytes = bytesOf(dtype);
  forEachSharedStretch(from, from.strides(), to, [&](const Stretch &stretch) {
    convertElements(dtype, source + stretch.source * bytes, dtype, target + stretch.target * bytes,
                    stretch.count, stretch.sourceStride, stretch.targetStride);
  });
}

} // namespace

Executor::Executor(const fb::PlanT &plan, Group &ranks, const ExecutorOptions &options)
    : plan_(plan), path_(options.path), mesh_(Mesh::of(plan)), ranks_(ranks) {
  if (ranks.size() != mesh_.ranks())
    throw InputError("{}: mesh: the plan is for {} rank{}, but the launcher started {}", path_,
                     mesh_.ranks(), mesh_.ranks() == 1 ? "" : "s", ranks.size());
  device_ = openDevice(plan, ranks, options);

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
  timedStep_ = timed_ && &program == plan_.train.get() ? std::optional(scalars.step) : std::nullopt;
  runCommands(program.commands);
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
void Executor::runCommands(Commands commands) {
  const auto [entry, isNew] = segments_.try_emplace(commands.data());
  if (isNew)
    entry->second = segmentsOf(commands, mesh_, /*readsEarly=*/device_->runsAhead() > 0);
  for (const Segment &segment : entry->second) {
    if (!segment.commands.empty())
      runSegment(segment.commands);
    for (const fb::Span &condition : segment.settled)
      device_->requestCondition(condition);
  }
}

void Executor::runSegment(Commands commands) {
  const fb::CommandT &first = *commands.front();
  const std::optional<fb::Span> condition = conditionOf(first);
  if (const auto *repeat = first.action.AsRepeat()) {
    const int64_t limit = condition ? device_->awaitCondition(*condition) : repeat->count;
    for (int64_t i = 0; i < std::min(repeat->count, limit); ++i) {
      device_->storeCounter(repeat->counter, i);
      runCommands(repeat->body);
    }
  } else if (const auto *branch = first.action.AsIf()) {
    if (condition)
      predicates_[branch->predicate] = device_->awaitCondition(*condition) != 0;
    if (predicates_[branch->predicate])
      runCommands(branch->body);
  } else {
    device_->runSegment(commands.data(), [&] {
      for (const auto &command : commands)
        runSimpleCommand(*command);
    });
  }
}

void Executor::runSimpleCommand(const fb::CommandT &command) {
  const fb::ActionUnion &action = command.action;
  if (const auto *signal = action.AsSignal())
    return device_->signal(signal->event, command.stream);
  if (const auto *wait = action.AsWait())
    return device_->wait(wait->event, command.stream);
  device_->label(command.module_);
  if (!timedStep_)
    return runWork(command);
  timed_->push_back({&command, *timedStep_});
  device_->markTime(command.stream);
  runWork(command);
  device_->markTime(command.stream);
}

void Executor::runWork(const fb::CommandT &command) {
  const fb::ActionUnion &action = command.action;
  if (const auto *launch = action.AsLaunch())
    device_->launch(*launch, command.stream);
  else if (const auto *copy = action.AsCopy())
    device_->copy(*copy, command.stream);
  else if (const auto *fetch = action.AsFetch())
    device_->fetch(*fetch, command.stream);
  else if (const auto *stash = action.AsStash())
    device_->stash(*stash, command.stream);
  else
    device_->collectives().run(*action.AsCollective(), device_->arena(), command.stream);
}

std::optional<FailedCheck> Executor::failedCheck(const fb::ProgramT &program) const {
  for (const auto &check : program.checks)
    if (auto failed = failureOf(*check, fetch<int64_t>(*device_, check->offset)))
      return failed;
  return std::nullopt;
}

void Executor::readState(const fb::StateT &state, int64_t offset, std::span<std::byte> data) const {
  if (state.offloaded)
    device_->readOffloaded(state.tensor->offset + offset, data);
  else
    device_->read(state.tensor->offset + offset, data);
}

void Executor::writeState(const fb::StateT &state, int64_t offset,
                          std::span<const std::byte> data) {
  if (state.offloaded)
    device_->writeOffloaded(state.tensor->offset + offset, data);
  else
    device_->write(state.tensor->offset + offset, data);
}

const fb::StateT *Executor::offloadedStateOf(const fb::TensorT &tensor) const {
  for (const auto &state : plan_.state)
    if (state->offloaded && state->tensor.get() == &tensor)
      return state.get();
  return nullptr;
}

std::vector<std::byte> Executor::readPadded(const fb::TensorT &tensor) const {
  std::vector<std::byte> local(spanOf(tensor, mesh_).bytes());
  if (const fb::StateT *state = offloadedStateOf(tensor))
    readState(*state, 0, local);
  else
    device_->read(tensor.offset, local);
  return local;
}

void Executor::writeWhole(const fb::TensorT &tensor, std::span<const std::byte> whole) {
  if (std::ssize(whole) != specOf(tensor).bytes())
    throw std::invalid_argument(
        fmt::format("'{}' is {}, not {} bytes", tensor.name, specOf(tensor).str(), whole.size()));
  // Padding keeps what it held, poison included.
  std::vector<std::byte> local = readPadded(tensor);
  copyShared(toDType(tensor.dtype), Shard::whole(tensor.shape), whole.data(),
             Shard::of(tensor, mesh_, ranks_.rank()), local.data());
  if (const fb::StateT *state = offloadedStateOf(tensor))
    writeState(*state, 0, local);
  else
    device_->write(tensor.offset, local);
}

std::vector<std::byte> Executor::readPart(const fb::TensorT &tensor) const {
  std::vector<std::byte> local = readPadded(tensor);
  const Shard padded = Shard::of(tensor, mesh_, ranks_.rank());
  const Shard compact = padded.compact();
  if (compact.shape == padded.shape)
    return local;
  std::vector<std::byte> part(compact.elements() * bytesOf(toDType(tensor.dtype)));
  copyShared(toDType(tensor.dtype), padded, local.data(), compact, part.data());
  return part;
}

std::vector<std::byte> Executor::readWhole(const fb::TensorT &tensor) const {
  std::vector<std::byte> own = readPart(tensor);
  if (tensor.splits.empty())
    return own;
  const std::vector<std::string> parts =
      ranks_.gather({reinterpret_cast<const char *>(own.data()), own.size()});
  std::vector<std::byte> whole(specOf(tensor).bytes());
  for (int rank = 0; rank < ranks_.size(); ++rank)
    if (holdsFirstCopy(tensor, mesh_, rank))
      copyShared(toDType(tensor.dtype), Shard::of(tensor, mesh_, rank).compact(),
                 reinterpret_cast<const std::byte *>(parts[rank].data()),
                 Shard::whole(tensor.shape), whole.data());
  return whole;
}

void Executor::writeValues(const fb::TensorT &tensor, std::span<const double> values) {
  std::vector<std::byte> whole(values.size() * bytesOf(toDType(tensor.dtype)));
  convertElements(DType::F64, values.data(), toDType(tensor.dtype), whole.data(),
                  std::ssize(values));
  writeWhole(tensor, whole);
}

std::vector<double> Executor::readValues(const fb::TensorT &tensor) const {
  std::vector<double> values(specOf(tensor).elements());
  convertElements(toDType(tensor.dtype), readWhole(tensor).data(), DType::F64, values.data(),
                  std::ssize(values));
  return values;
}

} // namespace dtc
