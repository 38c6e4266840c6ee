// The members of a group are computed at the same positions, so a transpose or a concatenation
// ends a group: `transpose(a * b)` is a kernel for the product and another for the copy. If nothing
// else needs the product, the copy's kernel can compute each element where it would have loaded it.
#include "compiler/fusion/inline_groups.h"

#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;

/// A reader that is more groups away would keep the inputs in memory for too long.
constexpr int64_t kReach = 8;
/// Cheap arithmetic may be done this many times over, as under a concatenation or a pool.
constexpr int64_t kMostRepeats = 6;
/// Each level may multiply the code, since a reader may look at several positions.
constexpr int kMostLevels = 2;
constexpr size_t kMostMembers = 32;

bool isWorthInlining(const Group &group, const Group &reader) {
  if (!group.pattern.isIdentity() || group.standsAlone() || group.elements == 1 ||
      group.members.size() > kMostMembers || isa<ScatterOp>(reader.members.front()))
    return false;
  const Phase phase = phaseOf(group.place->getLoc());
  const bool isRearranged = llvm::all_of(reader.edges, [&](const Group::Edge &edge) {
    return !group.computes(edge.value) || !edge.pattern;
  });
  const bool isAllCheap = llvm::all_of(group.members, [](Operation *member) {
    auto map = dyn_cast<MapOp>(member);
    return !map || isCheap(map.getFunction());
  });
  return isRearranged && phase != Phase::Update && phase == phaseOf(reader.place->getLoc()) &&
         reader.elements <= (isAllCheap ? kMostRepeats : 1) * group.elements;
}

void inlineInto(Group &group, Group &reader, DenseSet<Value> &inlined) {
  llvm::erase_if(reader.edges, [&](const Group::Edge &edge) { return group.computes(edge.value); });
  for (const Group::Edge &edge : group.edges)
    reader.edges.push_back({{edge.value, std::nullopt}, reader.elements});
  for (Operation *member : group.members)
    inlined.insert(member->getResult(0));
  group = {};
}

} // namespace

void inlineGroups(Grouping &grouping, const DenseSet<Value> &stored) {
  DenseMap<Value, llvm::SmallSetVector<Group *, 2>> readers;
  for (Group &group : grouping.groups)
    for (const Group::Edge &edge : group.edges)
      readers[edge.value].insert(&group);

  // A group's readers come later, so none of them has been inlined when it has its turn.
  DenseMap<Group *, int> levels;
  for (Group &group : grouping.groups) {
    llvm::SmallSetVector<Group *, 2> all;
    for (Value output : group.outputs)
      all.insert_range(readers[output]);
    const int level = levels.lookup(&group) + 1;
    if (all.size() != 1 || all.front() - &group > kReach || level > kMostLevels ||
        llvm::any_of(group.outputs, [&](Value output) { return stored.contains(output); }) ||
        !isWorthInlining(group, *all.front()))
      continue;
    levels[all.front()] = std::max(levels.lookup(all.front()), level);
    inlineInto(group, *all.front(), grouping.inlined);
  }
}

} // namespace dtc::fusion
