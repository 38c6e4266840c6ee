// A procedure is checked once, against the sizes of its slots. A call is checked by placing those
// slots, in its first and its last iteration, inside the caller's memory. Together that keeps every
// buffer of every iteration inside the arena, without inlining anything.
#include "formats/plan/check_commands.h"

#include "formats/plan/inlined_program.h"
#include "formats/plan/ranges.h"

namespace dtc {

void CommandChecker::Expansion::add(const Expansion &inner, double times, double places) {
  commands += inner.commands;
  bytes += inner.bytes;
  placements += inner.placements * places;
  amount += inner.amount * times;
  depth = std::max(depth, inner.depth);
  events = std::max(events, inner.events);
  hasStrides |= inner.hasStrides;
}

void CommandChecker::checkKernelsAndProcedures() {
  for (const auto &kernel : plan_.kernels)
    bufferBytes_.push_back(checkKernel(plan_, path_, *kernel));
  for (const auto &procedure : plan_.procedures) {
    place_ = fmt::format("procedure '{}'", procedure->name);
    slots_ = procedure->slots;
    for (const fb::Slot &slot : slots_)
      require(slot.bytes() >= 0, "a slot has a negative size");
    isLaunchedOn_.assign(slots_.size() + 1, false);
    const Expansion expansion = checkCommands(procedure->commands, /*loop=*/nullptr);
    callees_.push_back({expansion, isLaunchedOn_});
  }
  slots_.clear();
  isLaunchedOn_.assign(1, false);
}

int64_t CommandChecker::checkCommandsOf(const fb::ProgramT &program) {
  place_ = program.name;
  const Expansion expansion = checkCommands(program.commands, /*loop=*/nullptr);
  countForReports(expansion.amount);
  if (hasBoundTransfers_)
    InlinedProgram(plan_, program).forEachPlacement([&](const fb::CommandT &command) {
      if (const auto *collective = command.action.AsCollective())
        for (const fb::Transfer &transfer : collective->transfers)
          checkDisjoint(*collective, transfer);
    });
  return static_cast<int64_t>(expansion.commands);
}

CommandChecker::Expansion CommandChecker::checkCommands(const Commands &commands,
                                                        const fb::RepeatT *loop) {
  Expansion all;
  commandNumbers_.push_back(0);
  for (const auto &command : commands) {
    all.add(checkCommand(*command, loop));
    checkBounds(all);
    ++commandNumbers_.back();
  }
  commandNumbers_.pop_back();
  return all;
}

void CommandChecker::checkBounds(const Expansion &expansion) const {
  // These allow about a million commands, and a loop with strides of millions of iterations.
  constexpr double kMostBytes = 0x1p29, kMostPlacements = 0x1p26;
  constexpr int kMostDepth = 64;
  require(expansion.amount < kMostForReports, "its sizes and repetitions are too large");
  require(expansion.bytes <= kMostBytes && expansion.placements <= kMostPlacements,
          "its calls expand to too many commands");
  require(expansion.depth <= kMostDepth, "its calls are nested too deeply");
}

CommandChecker::Expansion CommandChecker::checkCommand(const fb::CommandT &command,
                                                       const fb::RepeatT *loop) {
  constexpr double kCommandBytes = 256, kBufferBytes = 64;
  const fb::ActionUnion &action = command.action;
  require(action.type != fb::Action::NONE && action.type <= fb::Action::MAX &&
              action.value != nullptr,
          "its kind is unknown to this runtime");
  require(command.stream <= fb::Stream::MAX && command.phase <= fb::Phase::MAX,
          "its stream or phase is unknown");
  Expansion own{.commands = doesWork(command) ? 1.0 : 0.0,
                .bytes = kCommandBytes +
                         static_cast<double>(command.module_.size() + command.source.size()),
                .placements = 1,
                .amount = 1};
  forEachBuffer(command, [&](const fb::Buffer &buffer, BufferUse use) {
    const int64_t room = roomOf(buffer.slot(), use.isOffloaded);
    require(staysInside(buffer.offset(), buffer.bytes(), 0, 1, room),
            "{} bytes at offset {} lie outside {} of {} bytes", buffer.bytes(), buffer.offset(),
            buffer.slot() > 0 ? "their slot"
            : use.isOffloaded ? "the offload memory"
                              : "the arena",
            room);
    require(!use.isOffloaded || buffer.bytes() > 0, "it moves no bytes");
    own.bytes += kBufferBytes;
    own.amount += static_cast<double>(buffer.bytes()) + 1;
  });
  auto checkCopy = [&](const auto &copy) {
    require(copy.source.bytes() == copy.target.bytes(), "the two sides of a copy differ in size");
  };

  if (const auto *launch = action.AsLaunch()) {
    checkLaunch(*launch);
    own.bytes += kBufferBytes * static_cast<double>(launch->invocations.size());
  } else if (const auto *copy = action.AsCopy()) {
    checkCopy(*copy);
  } else if (const auto *swapIn = action.AsSwapIn()) {
    checkCopy(*swapIn);
  } else if (const auto *swapOut = action.AsSwapOut()) {
    checkCopy(*swapOut);
  } else if (const auto *collective = action.AsCollective()) {
    checkCollective(*collective);
  } else if (const auto *signal = action.AsSignal()) {
    own.events = checkEvent(signal->event) + 1;
  } else if (const auto *wait = action.AsWait()) {
    own.events = checkEvent(wait->event) + 1;
  } else if (const auto *repeat = action.AsRepeat()) {
    require(repeat->count >= 0, "it repeats a negative number of times");
    for (const fb::Buffer *number : {repeat->counter.get(), repeat->limit.get()})
      require(!number || number->bytes() == sizeof(int64_t), "its counter or limit is no i64");
    const Expansion body = checkCommands(repeat->body, repeat);
    const auto count = static_cast<double>(std::max<int64_t>(repeat->count, 1));
    own.add(body, count, body.hasStrides ? count : 1);
    own.amount += count;
    own.hasStrides = false;
    ++own.depth;
  } else if (const auto *branch = action.AsIf()) {
    require(branch->predicate.bytes() == 1, "its predicate is no bool");
    own.add(checkCommands(branch->body, loop));
    ++own.depth;
  } else {
    own.add(checkCall(command, loop));
  }
  return own;
}

CommandChecker::Expansion CommandChecker::checkCall(const fb::CommandT &command,
                                                    const fb::RepeatT *loop) {
  const fb::CallT &call = *command.action.AsCall();
  require(call.procedure >= 0 && call.procedure < std::ssize(plan_.procedures),
          "procedure {} does not exist", call.procedure);
  require(call.procedure < std::ssize(callees_),
          "it calls itself or a later procedure, which could recurse");
  const Callee &callee = callees_[call.procedure];
  const std::vector<fb::Slot> &slots = plan_.procedures[call.procedure]->slots;
  require(call.offsets.size() == slots.size() &&
              (call.slots.empty() || call.slots.size() == slots.size()) &&
              (call.strides.empty() || call.strides.size() == slots.size()),
          "it does not bind the procedure's {} slots", slots.size());

  Expansion expansion = callee.expansion;
  for (size_t i = 0; i < slots.size(); ++i) {
    const int slot = call.slots.empty() ? 0 : call.slots[i];
    const int64_t stride = call.strides.empty() ? 0 : call.strides[i];
    require(stride == 0 || loop != nullptr, "slot {} has a stride outside a loop", i + 1);
    const int64_t count = loop ? loop->count : 1, room = roomOf(slot, slots[i].offloaded());
    require(staysInside(call.offsets[i], slots[i].bytes(), stride, count, room),
            "slot {} has {} bytes, and from offset {} in strides of {} it leaves the {} bytes that "
            "it is bound to",
            i + 1, slots[i].bytes(), call.offsets[i], stride, room);
    if (callee.isLaunchedOn[i + 1]) {
      requireAlignment(slot, call.offsets[i]);
      requireAlignment(slot, stride);
    }
    expansion.hasStrides |= stride != 0;
  }
  if (!call.events.empty()) {
    require(std::ssize(call.events) >= expansion.events,
            "it does not bind the procedure's {} events", expansion.events);
    expansion.events = 0;
    for (const int event : call.events)
      expansion.events = std::max(expansion.events, checkEvent(event) + 1);
  }
  // Inlining puts the call's module before those of the commands, and copies the bindings.
  expansion.bytes += expansion.commands * static_cast<double>(command.module_.size() + 1) +
                     static_cast<double>(sizeof(fb::Buffer) * (slots.size() + call.events.size()));
  ++expansion.depth;
  return expansion;
}

void CommandChecker::checkLaunch(const fb::LaunchT &launch) {
  require(launch.kernel >= 0 && launch.kernel < std::ssize(plan_.kernels),
          "kernel {} does not exist", launch.kernel);
  const std::vector<int64_t> &needed = bufferBytes_[launch.kernel];
  for (const auto &invocation : launch.invocations) {
    const std::vector<fb::Buffer> &buffers = invocation->buffers;
    require(invocation->extent >= 0, "an invocation has a negative extent");
    require(launch.outputs >= 0 && launch.outputs <= std::ssize(buffers),
            "an invocation has fewer buffers than outputs");
    for (const fb::Buffer &buffer : buffers)
      requireAlignment(buffer.slot(), buffer.offset());
    require(needed.empty() || buffers.size() == needed.size(),
            "an invocation has {} buffers, not {}", buffers.size(), needed.size());
    for (size_t i = 0; i < needed.size(); ++i)
      require(buffers[i].bytes() >= needed[i], "buffer {} has {} bytes, but needs {}", i,
              buffers[i].bytes(), needed[i]);
  }
}

void CommandChecker::checkCollective(const fb::CollectiveT &collective) {
  using Kind = fb::CollectiveKind;
  const Kind kind = collective.kind;
  require(kind <= Kind::MAX && collective.reduction <= fb::Reduction::MAX,
          "its collective is unknown to this runtime");
  require(collective.axis >= 0 && collective.axis < std::ssize(plan_.mesh),
          "mesh axis {} does not exist", collective.axis);
  const int64_t ranks = plan_.mesh[collective.axis]->size;
  const int64_t sourceParts = kind == Kind::ReduceScatter || kind == Kind::AllToAll ? ranks : 1;
  const int64_t targetParts = kind == Kind::AllGather || kind == Kind::AllToAll ? ranks : 1;
  for (const fb::Transfer &transfer : collective.transfers) {
    const int64_t part = multiply(transfer.count(), elementBytes(collective.dtype));
    require(transfer.source().bytes() == multiply(part, sourceParts) &&
                transfer.target().bytes() == multiply(part, targetParts),
            "a transfer's buffers do not fit its count of {}", transfer.count());
    if (transfer.source().slot() == transfer.target().slot())
      checkDisjoint(collective, transfer);
    else
      hasBoundTransfers_ = true;
  }
}

void CommandChecker::checkDisjoint(const fb::CollectiveT &collective,
                                   const fb::Transfer &transfer) const {
  const bool isInPlace = collective.kind == fb::CollectiveKind::AllReduce &&
                         transfer.source().offset() == transfer.target().offset();
  require(isInPlace || !overlap(transfer.source(), transfer.target()),
          "a transfer's source and target overlap");
}

int CommandChecker::checkEvent(int event) const {
  constexpr int kMaxEvents = 1 << 24;
  require(event >= 0 && event < kMaxEvents, "event {} is out of range", event);
  return event;
}

int64_t CommandChecker::roomOf(int slot, bool isOffloaded) const {
  if (slot == 0)
    return isOffloaded ? plan_.offloaded_bytes : plan_.arena_bytes;
  require(slot > 0 && slot <= std::ssize(slots_), "slot {} does not exist", slot);
  require(slots_[slot - 1].offloaded() == isOffloaded, "slot {} lies in the other memory", slot);
  return slots_[slot - 1].bytes();
}

void CommandChecker::requireAlignment(int slot, int64_t offset) {
  constexpr int64_t kCudaAlignment = 16;
  require(offset % kCudaAlignment == 0 || !isCuda(), "a buffer is not aligned");
  isLaunchedOn_[slot] = true;
}

} // namespace dtc
