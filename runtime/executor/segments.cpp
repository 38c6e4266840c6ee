#include "runtime/executor/segments.h"

#include <algorithm>
#include <map>

namespace dtc {
namespace {

bool mayWrite(const fb::CommandT &command, const fb::Buffer &wanted,
              const InlinedProgram &program) {
  // The buffers of such a loop show only where its first iteration writes.
  if (const auto *repeat = command.action.AsRepeat(); repeat && program.hasStrides(*repeat))
    return true;
  bool writes = false;
  forEachBuffer(command, [&](const fb::Buffer &buffer, BufferUse use) {
    writes |= use.isWritten && !use.isOffloaded && overlap(buffer, wanted);
  });
  const Commands *body = bodyOf(command);
  return writes || (body && std::ranges::any_of(*body, [&](const auto &inner) {
                      return mayWrite(*inner, wanted, program);
                    }));
}

/// How many commands this one is with its loops unrolled, or nothing if it needs the host.
std::optional<int64_t> unrolledSizeOf(const fb::CommandT &command, const InlinedProgram &program) {
  // A captured graph takes memory on the GPU for each command. The iterations of a longer loop, as
  // over many micro-batches, replay one graph of the body instead, for which nothing waits either.
  // That is not possible if they work on different memory.
  constexpr int64_t kMostUnrolled = 1 << 14;
  const auto *repeat = command.action.AsRepeat();
  if (!repeat)
    return command.action.AsIf() ? std::nullopt : std::optional<int64_t>(1);
  if (repeat->limit)
    return std::nullopt;
  int64_t size = 1;
  for (const auto &inner : repeat->body) {
    const std::optional<int64_t> part = unrolledSizeOf(*inner, program);
    if (!part)
      return std::nullopt;
    size += *part;
  }
  size *= repeat->count;
  return size <= kMostUnrolled || program.hasStrides(*repeat) ? std::optional(size) : std::nullopt;
}

} // namespace

const fb::Buffer *conditionOf(const fb::CommandT &command) {
  if (const auto *repeat = command.action.AsRepeat())
    return repeat->limit.get();
  const auto *branch = command.action.AsIf();
  return branch && !branch->unchanged ? &branch->predicate : nullptr;
}

std::vector<Segment> segmentsOf(const Commands &commands, const InlinedProgram &program,
                                bool readsEarly) {
  // Each segment, by the number of commands up to its end.
  std::map<size_t, Segment> byEnd = {{commands.size(), {}}};
  for (size_t i = 0; i < commands.size(); ++i) {
    if (unrolledSizeOf(*commands[i], program))
      continue;
    byEnd.try_emplace(i);
    byEnd[i + 1].needsHost = true;
    if (const fb::Buffer *condition = conditionOf(*commands[i])) {
      size_t settled = i;
      while (readsEarly && settled > 0 && !mayWrite(*commands[settled - 1], *condition, program))
        --settled;
      byEnd[settled].settled.push_back(condition);
    }
  }
  std::vector<Segment> segments;
  segments.reserve(byEnd.size());
  size_t start = 0;
  for (auto &[end, segment] : byEnd) {
    segment.commands = CommandRange(commands).subspan(start, end - start);
    segments.push_back(std::move(segment));
    start = end;
  }
  return segments;
}

} // namespace dtc
