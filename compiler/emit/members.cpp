#include "compiler/emit/members.h"

#include <map>

namespace dtc {

std::vector<std::unique_ptr<fb::StateT>>
membersOf(const fb::StateT &stack, const std::vector<std::string> &names, const Mesh &mesh) {
  TensorSpec entry = specOf(*stack.tensor);
  entry.shape.erase(entry.shape.begin());
  // A rank can keep none of a tensor only if that has a dimension.
  if (entry.shape.empty())
    entry.shape = {1};

  std::map<std::string, std::unique_ptr<fb::StateT>> members;
  auto add = [&](const std::string &name, int64_t place, int rank) {
    std::unique_ptr<fb::StateT> &member = members[name];
    if (!member) {
      member = std::make_unique<fb::StateT>(stack);
      member->tensor->name = name;
      member->tensor->shape = entry.shape;
      member->tensor->splits.clear();
      member->tensor->offset += place * entry.bytes();
    }
    if (!stack.tensor->splits.empty())
      member->tensor->owners.push_back(rank);
  };
  for (int rank = 0; rank < (stack.tensor->splits.empty() ? 1 : mesh.ranks()); ++rank) {
    const Shard shard = Shard::of(*stack.tensor, mesh, rank);
    for (const IndexRun &run : shard.runs.front())
      for (int64_t i = 0; i < run.length; ++i)
        if (const std::string &name = names[run.whole + i]; !name.empty())
          add(name, run.local + i, rank);
  }

  std::vector<std::unique_ptr<fb::StateT>> states;
  states.reserve(members.size());
  for (auto &[name, member] : members)
    states.push_back(std::move(member));
  return states;
}

} // namespace dtc
