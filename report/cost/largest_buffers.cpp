#include "report/cost/largest_buffers.h"

#include "formats/plan/inlined_program.h"
#include "formats/plan/shard.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <set>

namespace dtc {
namespace {

std::string_view nameOf(fb::Role role) {
  if (role == fb::Role::Parameter || role == fb::Role::Copy)
    return "all parameters";
  return role == fb::Role::Optimizer ? "all optimizer state" : "the model's buffers";
}

std::string placeOf(const fb::CommandT &command) {
  constexpr std::string_view kPhases[] = {"forward", "recomputed", "backward", "update"};
  return fmt::format("{}{}{}", kPhases[static_cast<size_t>(command.phase)],
                     command.module_.empty() ? "" : " in " + command.module_,
                     command.source.empty() ? "" : ", " + command.source);
}

class Finder {
public:
  explicit Finder(const fb::PlanT &plan) : mesh_(Mesh::of(plan)) {
    std::map<std::string_view, int64_t> roles;
    for (const auto &state : plan.state) {
      const fb::Span span = spanOf(*state->tensor, mesh_);
      if (!state->offloaded && stateOffsets_.insert(span.offset()).second) {
        roles[nameOf(state->role)] += span.bytes();
        stateEnd_ = std::max(stateEnd_, span.offset() + span.bytes());
      }
    }
    for (auto [role, bytes] : roles)
      found.push_back({std::string(role), bytes});
    for (const auto &program : plan.programs) {
      const InlinedProgram inlined(plan, *program);
      for (const InlinedProgram::Entry &entry : inlined.list())
        if (entry.command->action.AsLaunch())
          forEachBuffer(*entry.command,
                        [&](const fb::Buffer &buffer, BufferUse) { note(buffer, *entry.command); });
    }
  }

  std::vector<LargeBuffer> found;

private:
  /// Of the equal tensors of repeated layers, the first stands for all.
  void note(const fb::Buffer &buffer, const fb::CommandT &command) {
    if (buffer.offset() >= stateEnd_ && sizes_.insert(buffer.bytes()).second)
      found.push_back({placeOf(command), buffer.bytes()});
  }

  Mesh mesh_;
  int64_t stateEnd_ = 0;
  std::set<int64_t> stateOffsets_, sizes_;
};

} // namespace

std::vector<LargeBuffer> largestBuffers(const fb::PlanT &plan, size_t count) {
  std::vector<LargeBuffer> buffers = Finder(plan).found;
  std::ranges::stable_sort(buffers, std::greater(), &LargeBuffer::bytes);
  buffers.resize(std::min(count, buffers.size()));
  return buffers;
}

} // namespace dtc
