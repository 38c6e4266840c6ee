// Buffers and streams have been assigned command by command, so this only changes how the commands
// are written down. Say two layers have these, with each buffer shown as its offset:
//
//     layers.0.fc:   matmul(x: 9000, w: 0, bias: 512) -> 9500, with the literal at 8000
//     layers.0.act:  relu(9500) -> 9500
//     layers.1.fc:   matmul(x: 9500, w: 1024, bias: 1536) -> 9000, with the literal at 8000
//     layers.1.act:  relu(9000) -> 9000
//
// 1. Each command gets a token, which stands for all of it but its offsets, its event and its
// block.
// 2. The list is cut into runs. A run is the consecutive commands of one block. Commands of no
//    block, as those that initialise or update one tensor after another, are cut where their tokens
//    repeat with some period.
// 3. Runs with the same tokens become calls of one procedure. Buffers that move by the same
// distance
//    from run to run share a slot, and one that never moves needs none:
//
//     procedure:  fc:  matmul(slot 1, slot 2, slot 2 + 512) -> slot 3, with the literal at 8000
//                 act: relu(slot 3) -> slot 3
//     layers.0:   call with the offsets [9000, 0, 9500]
//     layers.1:   call with the offsets [9500, 1024, 9000]
#include "compiler/emit/form_procedures.h"

#include "formats/plan/inlined_program.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_map>

namespace dtc {
namespace {

using BlockPaths = std::set<std::string, std::less<>>;

/// Consecutive commands of one list.
struct CommandRun {
  std::span<std::unique_ptr<fb::CommandT>> commands;
  /// The path of its block, or empty.
  std::string module;
  /// In the order of their first use.
  std::vector<int> events;
};

/// The period with which the most tokens at the front repeat, and how many tokens that covers.
std::pair<size_t, size_t> findPeriod(std::span<const int> tokens) {
  constexpr size_t kLeastPeriod = 2, kMostPeriod = 1024;
  size_t best = 0, covered = 0;
  for (size_t period = kLeastPeriod; period <= std::min(kMostPeriod, tokens.size() / 2); ++period) {
    const size_t same = std::ranges::mismatch(tokens, tokens.subspan(period)).in1 - tokens.begin();
    const size_t whole = (same / period + 1) * period;
    if (whole > period && whole > covered) {
      best = period;
      covered = whole;
    }
  }
  return {best, covered};
}

/// The offsets of a run's buffers, in the order of forEachBuffer.
std::vector<int64_t> offsetsOf(const CommandRun &run) {
  std::vector<int64_t> offsets;
  for (const auto &command : run.commands)
    forEachBuffer(*command,
                  [&](const fb::Buffer &buffer, BufferUse) { offsets.push_back(buffer.offset()); });
  return offsets;
}

/// Gives each buffer of a procedure its slot. They have the offsets of the first run so far.
/// Returns where each run has the slots.
std::vector<std::vector<int64_t>> assignSlots(fb::ProcedureT &procedure,
                                              const std::vector<std::vector<int64_t>> &offsets) {
  struct SlotUse {
    int number = 0;
    int64_t begin = 0, end = 0;
    std::vector<fb::Buffer *> buffers;
  };
  // By whether it is offloaded, and by how far each run has it from where the first run has it.
  std::map<std::pair<bool, std::vector<int64_t>>, SlotUse> slots;
  size_t index = 0;
  for (const auto &command : procedure.commands)
    forEachMutableBuffer(*command, [&](fb::Buffer &buffer, BufferUse use) {
      std::vector<int64_t> distances;
      distances.reserve(offsets.size());
      for (const std::vector<int64_t> &run : offsets)
        distances.push_back(run[index] - buffer.offset());
      ++index;
      if (std::ranges::all_of(distances, [](int64_t distance) { return distance == 0; }))
        return;
      SlotUse &slot = slots[{use.isOffloaded, std::move(distances)}];
      if (slot.buffers.empty())
        slot = {.number = static_cast<int>(slots.size()), .begin = buffer.offset()};
      slot.begin = std::min(slot.begin, buffer.offset());
      slot.end = std::max(slot.end, buffer.offset() + buffer.bytes());
      slot.buffers.push_back(&buffer);
    });

  procedure.slots.resize(slots.size());
  std::vector bindings(offsets.size(), std::vector<int64_t>(slots.size()));
  for (const auto &[key, slot] : slots) {
    const auto &[isOffloaded, distances] = key;
    procedure.slots[slot.number - 1] = {slot.end - slot.begin, isOffloaded};
    for (fb::Buffer *buffer : slot.buffers)
      *buffer = {buffer->offset() - slot.begin, buffer->bytes(), slot.number};
    for (size_t run = 0; run < offsets.size(); ++run)
      bindings[run][slot.number - 1] = slot.begin + distances[run];
  }
  return bindings;
}

class ProcedureFormer {
public:
  ProcedureFormer(fb::PlanT &plan, const BlockPaths &blocks) : plan(plan), blocks(blocks) {}

  void run() {
    for (const auto &program : plan.programs)
      cutIntoRuns(program->commands);
    for (auto &[signature, runs] : groups)
      if (runs.size() > 1)
        replaceByCalls(runs);
    for (Commands *list : lists)
      std::erase(*list, nullptr);
  }

private:
  /// The outermost block that holds the module; empty if there is none.
  std::string_view blockOf(std::string_view module) const {
    for (size_t end = 0; end < module.size();) {
      end = std::min(module.find('.', end + 1), module.size());
      if (const auto found = blocks.find(module.substr(0, end)); found != blocks.end())
        return *found;
    }
    return {};
  }

  int tokenOf(fb::CommandT command, std::string_view block) {
    forEachMutableBuffer(command,
                         [](fb::Buffer &buffer, BufferUse) { buffer = {0, buffer.bytes(), 0}; });
    if (int *event = eventOf(command))
      *event = 0;
    else
      command.module_ = *relativeModulePath(std::string(block), command.module_);
    packer.Clear();
    packer.Finish(fb::Command::Pack(packer, &command));
    const std::string bytes(reinterpret_cast<const char *>(packer.GetBufferPointer()),
                            packer.GetSize());
    return tokens.try_emplace(bytes, tokens.size()).first->second;
  }

  void cutIntoRuns(Commands &list) {
    lists.push_back(&list);
    // The tokens of the commands since the last cut, and their block.
    std::vector<int> pending;
    std::string_view block;
    auto cutBefore = [&](size_t end) {
      const auto commands = std::span(list).subspan(end - pending.size(), pending.size());
      if (block.empty())
        addPeriodicRuns(commands, pending);
      else
        addRun({commands, std::string(block)}, pending);
      pending.clear();
    };
    for (size_t i = 0; i < list.size(); ++i) {
      fb::CommandT &command = *list[i];
      // A signal or a wait has no module, and stays with the commands before it.
      const std::string_view own = eventOf(command) ? block : blockOf(command.module_);
      const bool isPlain = doesWork(command) || eventOf(command) != nullptr;
      if (own != block || !isPlain)
        cutBefore(i);
      block = own;
      if (isPlain)
        pending.push_back(tokenOf(command, block));
      else if (Commands *body = bodyOf(command))
        cutIntoRuns(*body);
    }
    cutBefore(list.size());
  }

  void addPeriodicRuns(std::span<std::unique_ptr<fb::CommandT>> commands,
                       std::span<const int> theirTokens) {
    for (size_t at = 0; at < commands.size();) {
      const auto [period, covered] = findPeriod(theirTokens.subspan(at));
      for (size_t done = 0; done < covered; done += period)
        addRun({commands.subspan(at + done, period)}, theirTokens.subspan(at + done, period));
      at += std::max<size_t>(covered, 1);
    }
  }

  void addRun(CommandRun run, std::span<const int> itsTokens) {
    if (run.commands.size() < 2)
      return;
    // Equal runs also pair their signals and waits in the same way.
    std::vector<int> signature(itsTokens.begin(), itsTokens.end());
    for (const auto &command : run.commands)
      if (const int *event = eventOf(*command)) {
        const auto known = std::ranges::find(run.events, *event);
        signature.push_back(-1 - static_cast<int>(known - run.events.begin()));
        if (known == run.events.end())
          run.events.push_back(*event);
      }
    groups[std::move(signature)].push_back(std::move(run));
  }

  /// Leaves nulls in the place of all but the first command of each run.
  void replaceByCalls(std::vector<CommandRun> &runs) {
    std::vector<std::vector<int64_t>> offsets;
    offsets.reserve(runs.size());
    std::ranges::transform(runs, std::back_inserter(offsets), offsetsOf);

    const int number = static_cast<int>(plan.procedures.size());
    fb::ProcedureT &procedure = *plan.procedures.emplace_back(std::make_unique<fb::ProcedureT>());
    const CommandRun &first = runs.front();
    procedure.name = first.module + '#' + std::to_string(number);
    for (std::unique_ptr<fb::CommandT> &command : first.commands) {
      if (int *event = eventOf(*command))
        *event = static_cast<int>(std::ranges::find(first.events, *event) - first.events.begin());
      else
        command->module_ = *relativeModulePath(first.module, command->module_);
      procedure.commands.push_back(std::move(command));
    }

    std::vector<std::vector<int64_t>> bindings = assignSlots(procedure, offsets);
    for (size_t i = 0; i < runs.size(); ++i) {
      for (std::unique_ptr<fb::CommandT> &command : runs[i].commands)
        command.reset();
      auto call = std::make_unique<fb::CommandT>();
      call->module_ = runs[i].module;
      call->action.Set(fb::CallT{
          .procedure = number, .offsets = std::move(bindings[i]), .events = runs[i].events});
      runs[i].commands.front() = std::move(call);
    }
  }

  fb::PlanT &plan;
  const BlockPaths &blocks;
  flatbuffers::FlatBufferBuilder packer;
  /// By the bytes of a command without its offsets, its event and its block.
  std::unordered_map<std::string, int> tokens;
  /// The runs, by their tokens and their use of events.
  std::map<std::vector<int>, std::vector<CommandRun>> groups;
  std::vector<Commands *> lists;
};

} // namespace

void formProcedures(fb::PlanT &plan, const BlockPaths &blocks) {
  ProcedureFormer(plan, blocks).run();
}

} // namespace dtc
