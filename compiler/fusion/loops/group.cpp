#include "compiler/fusion/loops/group.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

/// No kernel has more members than this.
constexpr size_t kMostMembers = 96;

bool Group::standsAlone() const {
  return isa<ScatterOp>(members.front()) || pieceOf(members.front());
}

bool Group::computes(Value value) const {
  return llvm::is_contained(members, value.getDefiningOp());
}

bool Group::isColumnSum(Operation *member) const {
  auto reduce = dyn_cast<ReduceOp>(member);
  return reduce && !columns.isIdentity() && Pattern(reduce) == columns;
}

bool Group::sharesLoopsWith(const Group &later) const {
  if (standsAlone() || members.size() + later.members.size() > kMostMembers)
    return false;
  const Group &wide = elements > later.elements ? *this : later;
  const Group &narrow = &wide == &later ? *this : later;
  const Pattern &shared = wide.pattern.isIdentity() ? narrow.pattern : wide.pattern;
  if (wide.elements == narrow.elements) {
    if (!narrow.pattern.isIdentity() && narrow.pattern != shared)
      return false;
  } else if (!narrow.pattern.isIdentity() ||
             narrow.elements * shared.foldedSize() != wide.elements) {
    return false;
  }
  return llvm::all_of(later.edges, [&](const Edge &edge) {
    return !computes(edge.value) ||
           (!isColumnSum(edge.value.getDefiningOp()) &&
            edge.pattern ==
                (typeOf(edge.value).getNumElements() == edge.elements ? Pattern() : shared));
  });
}

void Group::absorb(Group &other, bool isEarlier) {
  elements = std::max(elements, other.elements);
  if (pattern.isIdentity())
    pattern = other.pattern;
  if (columns.isIdentity())
    columns = other.columns;
  members.insert(isEarlier ? members.begin() : members.end(), other.members.begin(),
                 other.members.end());
  edges.append(other.edges);
  llvm::erase_if(edges, [&](const Edge &edge) { return computes(edge.value); });
  outputs.append(other.outputs);
  other.members.clear();
  other.edges.clear();
}

} // namespace dtc::fusion
