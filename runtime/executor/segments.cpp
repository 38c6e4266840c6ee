#include "runtime/executor/segments.h"

#include <algorithm>
#include <map>

namespace dtc {
namespace {

bool hasBody(const fb::CommandT &command) {
  return command.action.AsRepeat() != nullptr || command.action.AsIf() != nullptr;
}

bool mayWrite(const fb::CommandT &command, const fb::Span &wanted, const Mesh &mesh) {
  const auto meets = [&](const fb::Span &span) {
    return span.offset() < wanted.offset() + wanted.bytes() &&
           wanted.offset() < span.offset() + span.bytes();
  };
  const auto anyWrites = [&](Commands body) {
    return std::ranges::any_of(body,
                               [&](const auto &inner) { return mayWrite(*inner, wanted, mesh); });
  };
  const fb::ActionUnion &action = command.action;
  if (const auto *launch = action.AsLaunch())
    return std::ranges::any_of(launch->calls, [&](const auto &call) {
      // A launch need not say which of its buffers are outputs.
      const std::span buffers(call->buffers);
      return std::ranges::any_of(launch->outputs > 0 ? buffers.last(launch->outputs) : buffers,
                                 meets);
    });
  if (const auto *collective = action.AsCollective()) {
    const bool gathers = collective->kind == fb::CollectiveKind::AllGather ||
                         collective->kind == fb::CollectiveKind::AllToAll;
    const int64_t bytes =
        bytesOf(toDType(collective->dtype)) * (gathers ? mesh.sizes[collective->axis] : 1);
    return std::ranges::any_of(collective->transfers, [&](const fb::Transfer &transfer) {
      return meets({transfer.target(), transfer.count() * bytes});
    });
  }
  if (const auto *copy = action.AsCopy())
    return meets(*copy->target);
  if (const auto *fetch = action.AsFetch())
    return meets(*fetch->target);
  if (const auto *repeat = action.AsRepeat())
    return meets({repeat->counter, sizeof(int64_t)}) || anyWrites(repeat->body);
  const auto *branch = action.AsIf();
  return branch != nullptr && anyWrites(branch->body);
}

} // namespace

std::optional<fb::Span> conditionOf(const fb::CommandT &command) {
  if (const auto *repeat = command.action.AsRepeat(); repeat != nullptr && repeat->limit)
    return fb::Span(*repeat->limit, sizeof(int64_t));
  if (const auto *branch = command.action.AsIf(); branch != nullptr && !branch->unchanged)
    return fb::Span(branch->predicate, 1);
  return std::nullopt;
}

std::vector<Segment> segmentsOf(Commands commands, const Mesh &mesh, bool readsEarly) {
  // By the number of commands before it, each cut and the conditions that are settled there.
  std::map<size_t, std::vector<fb::Span>> cuts = {{commands.size(), {}}};
  for (size_t i = 0; i < commands.size(); ++i) {
    if (!hasBody(*commands[i]))
      continue;
    cuts.try_emplace(i);
    cuts.try_emplace(i + 1);
    if (const std::optional<fb::Span> condition = conditionOf(*commands[i])) {
      size_t settled = i;
      while (readsEarly && settled > 0 && !mayWrite(*commands[settled - 1], *condition, mesh))
        --settled;
      cuts[settled].push_back(*condition);
    }
  }
  std::vector<Segment> segments;
  segments.reserve(cuts.size());
  size_t start = 0;
  for (auto &[end, settled] : cuts) {
    segments.push_back({commands.subspan(start, end - start), std::move(settled)});
    start = end;
  }
  return segments;
}

} // namespace dtc
