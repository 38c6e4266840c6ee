// Grouping joins an op to its producers. That leaves kernels apart which only read the same
// tensors, such as the two halves of a gated activation's gradient. It also leaves the sums of
// columns apart from reductions along rows, as in the gradient of a norm:
//
//     A: parts = the column sums of dy * x, for each 32 rows       reads dy and x
//     B: gain's gradient = the column sums of parts                reads A
//     C: dx = f(dy, x, a sum along each row)                       reads dy and x
//
// The *steps* of a program are its groups and its other kernels, in their order. Each group looks a
// few steps back for one to merge with, as C finds A. The merged group runs in the earlier place if
// its inputs are ready there. If not it runs in the later place, and the steps between that need
// the earlier group, here B, move behind it. If the later group needs one of those, they stay
// apart.
#include "compiler/fusion/loops/merge_groups.h"

#include "compiler/fusion/phases.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;

/// Groups that are more steps apart belong to different layers.
constexpr size_t kReach = 16;
/// One block sums the columns of a part, so fewer parts would leave most of a GPU idle.
constexpr int64_t kFewestParts = 128;
/// A block keeps all its sums in registers.
constexpr int64_t kMostSumBytes = 64 << 10;

struct Step {
  bool computes(Value value) const {
    return group ? group->computes(value) : value.getDefiningOp() == op;
  }

  bool reads(const Step &other) const {
    if (group)
      return llvm::any_of(group->edges, [&](auto &edge) { return other.computes(edge.value); });
    return llvm::any_of(op->getOperands(), [&](Value x) { return other.computes(unshaped(x)); });
  }

  /// The op is the group's place, or the step itself if there is no group.
  Operation *op;
  Group *group;
};

SetVector<Value> inputsOf(const Group &group) {
  SetVector<Value> inputs;
  for (const Group::Edge &edge : group.edges)
    inputs.insert(edge.value);
  return inputs;
}

/// The tensors that `later` reads at each point, and that `earlier` has at that same point.
SetVector<Value> sharedBy(const Group &earlier, const Group &later) {
  auto isPointwise = [&](const Group::Edge &edge) {
    return edge.pattern == Pattern() && edge.elements == later.elements;
  };
  SetVector<Value> shared;
  for (const Group::Edge &edge : llvm::make_filter_range(later.edges, isPointwise))
    if (earlier.computes(edge.value) || llvm::any_of(earlier.edges, [&](const Group::Edge &other) {
          return other.value == edge.value && isPointwise(other);
        }))
      shared.insert(edge.value);
  return shared;
}

/// Whether both are reductions of one shape, so small that their launches are what they cost.
bool areSmallAndAlike(const Group &earlier, const Group &later, int64_t launchBytes) {
  return !earlier.pattern.isIdentity() && earlier.pattern == later.pattern &&
         totalBytes(inputsOf(earlier)) <= 2 * launchBytes &&
         totalBytes(inputsOf(later)) <= launchBytes;
}

/// Whether all that the group reduces are columns in parts that a kernel over rows could sum.
bool sumsColumnsOf(const Group &group, const Group &rows) {
  ArrayRef<Pattern::Run> own = group.pattern.runs, other = rows.pattern.runs;
  if (own.size() != 3 || !own[1].isFolded || own[0].size < kFewestParts || other.size() != 2 ||
      other[1] != Pattern::Run{own[2].size, true} ||
      (!rows.columns.isIdentity() && rows.columns != group.pattern))
    return false;
  int64_t sumBytes = 0;
  for (Operation *member : rows.members)
    sumBytes += rows.isColumnSum(member) ? bytesOf(member->getResult(0)) : 0;
  for (Operation *member : group.members) {
    auto sum = dyn_cast<ReduceOp>(member);
    if (!sum && typeOf(member->getResult(0)).getNumElements() == group.elements)
      continue;
    if (!sum || sum.getReduction() != Reduction::Sum || Pattern(sum) != group.pattern ||
        !isa<Float32Type, Float64Type>(sum.getType().getElementType()) ||
        !llvm::is_contained(group.outputs, sum.getResult()))
      return false;
    sumBytes += bytesOf(sum);
  }
  return sumBytes <= kMostSumBytes * own[0].size;
}

/// The two as one group in the earlier place, if one kernel can compute them.
std::optional<Group> combine(Group earlier, Group later) {
  if (sumsColumnsOf(earlier, later))
    earlier.columns = std::exchange(earlier.pattern, later.pattern);
  else if (sumsColumnsOf(later, earlier))
    later.columns = std::exchange(later.pattern, earlier.pattern);
  const bool columnsDiffer = !earlier.columns.isIdentity() && !later.columns.isIdentity() &&
                             earlier.columns != later.columns;
  if (columnsDiffer || !earlier.sharesLoopsWith(later))
    return std::nullopt;
  earlier.absorb(later, /*isEarlier=*/false);
  return earlier;
}

class Merger {
public:
  explicit Merger(int64_t launchBytes) : launchBytes(launchBytes) {}

  void add(Step step) {
    steps.push_back(step);
    for (std::optional<size_t> last = steps.size() - 1; last;)
      last = mergeBack(*last);
  }

private:
  /// The update's kernels stay as they are, so that all parameters can share them.
  static bool mayMerge(const Step &step) {
    return step.group && step.group->elements > 1 && !step.group->standsAlone() &&
           phaseOf(step.op) != Phase::Update;
  }

  /// Merges a step with an earlier one, and returns where they are then.
  std::optional<size_t> mergeBack(size_t later) {
    if (!mayMerge(steps[later]))
      return std::nullopt;
    for (size_t distance = 1; distance <= std::min(later, kReach); ++distance) {
      const Step &earlier = steps[later - distance];
      if (mayMerge(earlier) && earlier.group->elements == steps[later].group->elements &&
          fusionPhaseOf(earlier.op) == fusionPhaseOf(steps[later].op))
        if (std::optional<size_t> merged = merge(later - distance, later))
          return merged;
    }
    return std::nullopt;
  }

  std::optional<size_t> merge(size_t first, size_t last) {
    const Step earlier = steps[first], later = steps[last];
    const SetVector<Value> shared = sharedBy(*earlier.group, *later.group);
    if (shared.empty() && !areSmallAndAlike(*earlier.group, *later.group, launchBytes))
      return std::nullopt;

    SmallVector<Step> before, after;
    for (const Step &step : ArrayRef(steps).slice(first + 1, last - first - 1)) {
      const bool follows = step.reads(earlier) || readsAny(step, after);
      (follows ? after : before).push_back(step);
    }
    if (readsAny(later, after))
      return std::nullopt;
    // Merging must not keep more in memory for longer than it saves in traffic.
    const bool movesUp = !readsAny(later, before);
    SetVector<Value> delayed = inputsOf(*earlier.group);
    delayed.set_subtract(inputsOf(*later.group));
    const int64_t keptLonger = movesUp ? totalBytes(later.group->outputs) : totalBytes(delayed);
    const bool crossesKernel = llvm::any_of(llvm::concat<Step>(before, after),
                                            [](const Step &step) { return !step.group; });
    if (crossesKernel && keptLonger > totalBytes(shared) + launchBytes)
      return std::nullopt;
    std::optional<Group> merged = combine(*earlier.group, *later.group);
    if (!merged)
      return std::nullopt;

    const Step &kept = movesUp ? earlier : later;
    *(movesUp ? later : earlier).group = {};
    *kept.group = std::move(*merged);
    kept.group->place = kept.op;
    steps.erase(steps.begin() + last);
    if (movesUp)
      return first;
    before.push_back(kept);
    llvm::copy(llvm::concat<Step>(before, after), steps.begin() + first);
    return first + before.size() - 1;
  }

  static bool readsAny(const Step &step, ArrayRef<Step> others) {
    return llvm::any_of(others, [&](const Step &other) { return step.reads(other); });
  }

  int64_t launchBytes;
  /// Each after those that it reads.
  SmallVector<Step> steps;
};

} // namespace

void mergeGroups(Block &program, MutableArrayRef<Group> groups, int64_t launchBytes) {
  DenseMap<Operation *, Group *> groupAt;
  for (Group &group : groups)
    groupAt[group.place] = &group;
  Merger merger(launchBytes);
  for (Operation &op : program)
    if (Group *group = groupAt.lookup(&op);
        group || !(isFusible(&op) || isPreset(&op) || isHandOver(&op)))
      merger.add({&op, group});
}

} // namespace dtc::fusion
