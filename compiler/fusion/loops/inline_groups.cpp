#include "compiler/fusion/loops/inline_groups.h"

#include "compiler/fusion/phases.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;

/// A reader that is more groups away would keep the inputs in memory for too long.
constexpr int64_t kReach = 8;
/// Cheap arithmetic may be done this many times over, as under a concatenation or a pool.
constexpr int64_t kMostRepeats = 6;
/// Each inlining within another may multiply the code, since a reader may look at several
/// positions.
constexpr int kMostDepth = 2;
constexpr size_t kMostMembers = 32;
/// An input that is this many times smaller than a result costs next to nothing to load.
constexpr int64_t kSmallerInput = 16;

bool isWorthInlining(const Group &group, const Group &reader) {
  if (!group.pattern.isIdentity() || group.standsAlone() || group.elements == 1 ||
      group.members.size() > kMostMembers || isa<ScatterOp>(reader.members.front()))
    return false;
  const Phase phase = fusionPhaseOf(group.place);
  const bool isRearranged = llvm::all_of(reader.edges, [&](const Group::Edge &edge) {
    return !group.computes(edge.value) || !edge.pattern;
  });
  const bool isAllCheap = llvm::all_of(group.members, [](Operation *member) {
    auto map = dyn_cast<MapOp>(member);
    return !map || isCheap(map.getFunction());
  });
  return isRearranged && phase != Phase::Update && phase == fusionPhaseOf(reader.place) &&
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

using Readers = DenseMap<Value, llvm::SmallSetVector<Group *, 2>>;

Readers readersOf(Grouping &grouping) {
  Readers readers;
  for (Group &group : grouping.groups)
    for (const Group::Edge &edge : group.edges)
      readers[edge.value].insert(&group);
  return readers;
}

/// Whether the reader has each large one of `reads` at every place where it has `value`.
bool hasInputsOf(Value value, ArrayRef<Read> reads, const Group &reader) {
  const int64_t elements = typeOf(value).getNumElements();
  auto isPointwise = [&](const Group::Edge &edge) {
    return edge.pattern == Pattern() && edge.elements == elements;
  };
  auto isAtHand = [&](const Read &read) {
    if (kSmallerInput * typeOf(read.value).getNumElements() <= elements)
      return !reader.computes(read.value);
    return read.pattern == Pattern() && llvm::any_of(reader.edges, [&](const Group::Edge &edge) {
             return edge.value == read.value && isPointwise(edge);
           });
  };
  return llvm::all_of(reads, isAtHand) && llvm::all_of(reader.edges, [&](const Group::Edge &edge) {
           return edge.value != value || isPointwise(edge);
         });
}

} // namespace

void inlineMembers(Grouping &grouping, const MemberReads &cheap) {
  const Readers readers = readersOf(grouping);
  for (const auto &[value, reads] : cheap) {
    const auto found = readers.find(value);
    auto isInlined = [&](const Read &read) { return grouping.inlined.contains(read.value); };
    auto hasInputs = [&](Group *reader) { return hasInputsOf(value, reads, *reader); };
    if (found == readers.end() || llvm::any_of(reads, isInlined) ||
        !llvm::all_of(found->second, hasInputs))
      continue;
    grouping.inlined.insert(value);
    for (Group *reader : found->second) {
      llvm::erase_if(reader->edges, [&](const Group::Edge &edge) { return edge.value == value; });
      for (const Read &read : reads)
        reader->edges.push_back({read, typeOf(value).getNumElements()});
    }
  }
}

// The members of a group are computed at the same positions, so a transpose or a concatenation
// ends a group: `transpose(a * b)` is a kernel for the product and another for the copy. If nothing
// else needs the product, the copy's kernel can compute each element where it would have loaded it.
void inlineGroups(Grouping &grouping, const DenseSet<Value> &stored) {
  Readers readers = readersOf(grouping);
  // A group's readers come later, so none of them has been inlined when it has its turn.
  DenseMap<Group *, int> depths;
  for (Group &group : grouping.groups) {
    llvm::SmallSetVector<Group *, 2> all;
    for (Value output : group.outputs)
      all.insert_range(readers[output]);
    const int depth = depths.lookup(&group) + 1;
    if (all.size() != 1 || all.front() - &group > kReach || depth > kMostDepth ||
        llvm::any_of(group.outputs, [&](Value output) { return stored.contains(output); }) ||
        !isWorthInlining(group, *all.front()))
      continue;
    depths[all.front()] = std::max(depths.lookup(all.front()), depth);
    inlineInto(group, *all.front(), grouping.inlined);
  }
}

} // namespace dtc::fusion
