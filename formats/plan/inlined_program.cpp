#include "formats/plan/inlined_program.h"

#include <span>
#include <utility>

namespace dtc {
namespace {

Commands copyOf(const Commands &commands) {
  Commands copy;
  copy.reserve(commands.size());
  for (const auto &command : commands)
    copy.push_back(std::make_unique<fb::CommandT>(*command));
  return copy;
}

void addEntries(const Commands &commands, InlinedProgram::Entry around,
                std::vector<InlinedProgram::Entry> &entries) {
  for (const auto &command : commands)
    if (const auto *repeat = command->action.AsRepeat())
      addEntries(repeat->body, {nullptr, around.times * repeat->count, around.isConditional},
                 entries);
    else if (const auto *branch = command->action.AsIf())
      addEntries(branch->body, {nullptr, around.times, true}, entries);
    else if (doesWork(*command))
      entries.push_back({command.get(), around.times, around.isConditional});
}

} // namespace

/// What the slots, the events and the module paths of a procedure stand for in one call of it.
struct InlinedProgram::Frame {
  struct Slot {
    int64_t offset = 0;
    /// For each loop that moves the slot, its stride.
    std::vector<std::pair<const fb::RepeatT *, int64_t>> strides;
  };

  int eventAt(int event) const { return events.empty() ? event : events[event]; }

  /// The frame of a call that this frame's commands make inside `loop`.
  Frame enter(const fb::CommandT &command, const fb::RepeatT *loop) const {
    const fb::CallT &call = *command.action.AsCall();
    Frame inner{.events = call.events.empty() ? events : std::vector<int>(),
                .module = joinModulePaths(module, command.module_)};
    for (size_t i = 0; i < call.offsets.size(); ++i) {
      Slot &slot = inner.slots.emplace_back(slots[call.slots.empty() ? 0 : call.slots[i]]);
      slot.offset += call.offsets[i];
      if (!call.strides.empty() && call.strides[i] != 0)
        slot.strides.emplace_back(loop, call.strides[i]);
    }
    for (const int event : call.events)
      inner.events.push_back(eventAt(event));
    return inner;
  }

  /// Slot 0 is all of memory.
  std::vector<Slot> slots = std::vector<Slot>(1);
  std::vector<int> events;
  std::string module;
};

InlinedProgram::InlinedProgram(const fb::PlanT &plan, const fb::ProgramT &program) {
  append(plan, copyOf(program.commands), Frame{}, /*loop=*/nullptr, commands_);
}

void InlinedProgram::append(const fb::PlanT &plan, Commands source, const Frame &frame,
                            const fb::RepeatT *loop, Commands &target) {
  for (std::unique_ptr<fb::CommandT> &command : source) {
    if (const auto *call = command->action.AsCall()) {
      append(plan, copyOf(plan.procedures[call->procedure]->commands), frame.enter(*command, loop),
             loop, target);
      continue;
    }
    forEachMutableBuffer(*command, [&](fb::Buffer &buffer, BufferUse) {
      const Frame::Slot &slot = frame.slots[buffer.slot()];
      buffer = {slot.offset + buffer.offset(), buffer.bytes(), 0};
      for (const auto &[repeat, stride] : slot.strides)
        strides_[repeat].push_back({&buffer, stride});
    });
    if (Commands *body = bodyOf(*command)) {
      const fb::RepeatT *repeat = command->action.AsRepeat();
      append(plan, std::exchange(*body, {}), frame, repeat ? repeat : loop, *body);
    } else if (int *event = eventOf(*command)) {
      *event = frame.eventAt(*event);
    } else if (!frame.module.empty()) {
      command->module_ = joinModulePaths(frame.module, command->module_);
    }
    target.push_back(std::move(command));
  }
}

std::vector<InlinedProgram::Entry> InlinedProgram::list() const {
  std::vector<Entry> entries;
  addEntries(commands_, {}, entries);
  return entries;
}

void InlinedProgram::iterate(const fb::RepeatT &repeat, int64_t count,
                             FunctionRef<void(int64_t)> body) {
  /// Puts the buffers back when it ends, even if an iteration throws.
  struct Cursor {
    ~Cursor() { moveTo(0); }
    void moveTo(int64_t next) {
      const int64_t steps = next - std::exchange(iteration, next);
      for (const auto &[buffer, stride] : buffers)
        *buffer = {buffer->offset() + steps * stride, buffer->bytes(), 0};
    }

    std::span<const StridedBuffer> buffers;
    int64_t iteration = 0;
  } cursor;
  if (const auto found = strides_.find(&repeat); found != strides_.end())
    cursor.buffers = found->second;
  for (int64_t i = 0; i < count; ++i) {
    cursor.moveTo(i);
    body(i);
  }
}

void InlinedProgram::forEachPlacement(FunctionRef<void(const fb::CommandT &)> visit) {
  forEachPlacement(commands_, visit);
}

void InlinedProgram::forEachPlacement(const Commands &commands,
                                      FunctionRef<void(const fb::CommandT &)> visit) {
  for (const auto &command : commands)
    if (const auto *repeat = command->action.AsRepeat(); repeat && hasStrides(*repeat))
      iterate(*repeat, repeat->count, [&](int64_t) { forEachPlacement(repeat->body, visit); });
    else if (const Commands *body = bodyOf(*command))
      forEachPlacement(*body, visit);
    else if (doesWork(*command))
      visit(*command);
}

std::string joinModulePaths(const std::string &parent, const std::string &relative) {
  return parent.empty() || relative.empty() ? parent + relative : parent + '.' + relative;
}

std::optional<std::string> relativeModulePath(const std::string &parent, const std::string &path) {
  if (!path.starts_with(parent))
    return std::nullopt;
  std::string relative =
      path.substr(parent.empty() || path == parent ? parent.size() : parent.size() + 1);
  if (joinModulePaths(parent, relative) != path)
    return std::nullopt;
  return relative;
}

} // namespace dtc
