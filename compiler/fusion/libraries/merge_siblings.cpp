// Products that share an activation, such as the projections of queries, keys and values, become
// one:
//
//     q = dot(x, wq) + bq          all = dot(x, concat(wq, wk)) + concat(bq, bk)
//     k = dot(x, wk) + bk    =>    q, k = slices of all
//
// That reads x once and saves a launch, at the price of copying the weights in every step. With x
// of 2,048 x 8 and weights of 2 x 8 and 3 x 8 in f32, it saves reading 65,536 bytes and costs
// moving 320. A launch counts as the bytes that the target moves in its time, and products merge
// only if the sum is a gain. Products that share a weight are left alone, since their activations
// are large, and concatenating them would raise the peak of memory.
#include "compiler/fusion/libraries/products.h"
#include "compiler/fusion/passes.h"
#include "compiler/fusion/phases.h"
#include "compiler/target/target.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_MERGESIBLINGS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Products that are more ops apart belong to different layers.
constexpr int64_t kReach = 512;
/// The merged result, which is in memory all at once, may be this many times the shared operand.
constexpr int64_t kMostGrowth = 4;

/// Whether the value is state that was at most viewed, rounded or gathered.
bool isWeight(Value value) {
  while (true) {
    Operation *op = value.getDefiningOp();
    if (auto argument = dyn_cast<ArgumentOp>(op))
      value = inputOf(argument);
    else if (op->getNumOperands() == 1)
      value = op->getOperand(0);
    else
      return isa<ReadOp>(op);
  }
}

/// Whether anything that reads the value, or a view of it, is such a reader.
bool hasReader(Value value, function_ref<bool(Operation *)> isSuch) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<View>(user) ? hasReader(user->getResult(0), isSuch) : isSuch(user);
  });
}

bool isAddition(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == Function::Add;
}

/// A product, with the bias and the roundings around it that its kernel would take in.
struct Sibling {
  /// `side` is that of the operand which is not shared.
  static std::optional<Sibling> of(DotOp dot, unsigned side) {
    const Dims free = dot.getFreeDims(side);
    if (!dot.getLhsBatch().empty() || free.size() != 1 || dot.getLhs() == dot.getRhs())
      return std::nullopt;
    Sibling sibling{dot, side, free.front(), side == 0 ? 0 : dot.getType().getRank() - 1, {dot}};
    sibling.findBias();
    return sibling;
  }

  Value own() const { return chain.front()->getOperand(side); }
  Value result() const { return chain.back()->getResult(0); }

  bool isLike(const Sibling &other) const {
    auto sameType = [](Operation *a, Operation *b) {
      return typeOf(a->getResult(0)).getElementType() == typeOf(b->getResult(0)).getElementType();
    };
    return side == other.side && attributesButOrigin(dot) == attributesButOrigin(other.dot) &&
           phaseOf(dot) == phaseOf(other.dot) && std::ranges::equal(chain, other.chain, sameType) &&
           isKept() == other.isKept();
  }

  /// Whether a later phase reads the result. As a slice, it would keep the whole merged result
  /// live.
  bool isKept() const {
    return hasReader(result(),
                     [&](Operation *reader) { return fusionPhaseOf(reader) > phaseOf(dot); });
  }

  /// Whether a slice needs a kernel that the product alone does not. A gradient is summed and
  /// updated as a tensor of its own, and a product can add to another by itself.
  bool needsKernel() const {
    return phaseOf(dot) == Phase::Backward || hasReader(result(), [&](Operation *reader) {
             return isAddition(reader) || isa<YieldOp>(reader) ||
                    reader->getDialect() != dot->getDialect();
           });
  }

  DotOp dot;
  unsigned side;
  /// Where siblings differ, in the operand that is not shared and in the result.
  int64_t ownDim, resultDim;
  /// From the product to the result.
  SmallVector<Operation *, 4> chain;
  Value bias;

private:
  void findBias() {
    SmallVector<Operation *, 4> longer = chain;
    auto takeNext = [&](bool (*isWanted)(Operation *)) {
      const bool found = longer.back()->hasOneUse() && isWanted(*longer.back()->user_begin());
      if (found)
        longer.push_back(*longer.back()->user_begin());
      return found;
    };
    takeNext(isWidening);
    Value product = longer.back()->getResult(0);
    if (!takeNext(isAddition))
      return;
    Operation *sum = longer.back();
    auto repeated = sum->getOperand(sum->getOperand(0) == product).getDefiningOp<BroadcastOp>();
    if (!repeated || repeated.getDims() != DimsRef(resultDim) ||
        shapeOf(repeated.getInput()).front() != shapeOf(product)[resultDim])
      return;
    takeNext(isNarrowing);
    chain = longer;
    bias = repeated.getInput();
  }
};

/// Sorts the siblings by position, which earlier merges may have changed. It looks only as far as
/// they are apart, whereas `isBeforeInBlock` would renumber the whole block after each merge.
void sortNearby(MutableArrayRef<Sibling> siblings) {
  Operation *before = siblings.front().dot, *after = before;
  DenseMap<Operation *, int64_t> offsets{{before, 0}};
  auto visit = [&](Operation *op, int64_t offset) {
    if (llvm::any_of(siblings, [&](const Sibling &s) { return s.chain.front() == op; }))
      offsets[op] = offset;
  };
  for (int64_t distance = 1; offsets.size() < siblings.size(); ++distance) {
    before = before ? before->getPrevNode() : nullptr;
    after = after ? after->getNextNode() : nullptr;
    visit(before, -distance);
    visit(after, distance);
  }
  llvm::sort(siblings, [&](auto &x, auto &y) { return offsets.at(x.dot) < offsets.at(y.dot); });
}

/// The ops up to the last sibling's end that depend on one of them, in their order.
SetVector<Operation *> dependentsOf(ArrayRef<Sibling> siblings) {
  DenseSet<Operation *> dots, ends;
  for (const Sibling &sibling : siblings) {
    dots.insert(sibling.dot);
    ends.insert(sibling.chain.back());
  }
  SetVector<Operation *> dependents;
  auto isDependent = [&](Value value) { return dependents.contains(value.getDefiningOp()); };
  for (Operation *op = siblings.front().dot; !ends.empty(); op = op->getNextNode()) {
    if (dots.contains(op) || llvm::any_of(op->getOperands(), isDependent))
      dependents.insert(op);
    ends.erase(op);
  }
  return dependents;
}

void merge(ArrayRef<Sibling> siblings) {
  const Sibling &first = siblings.front();
  const SetVector<Operation *> dependents = dependentsOf(siblings);
  Builder b(originOf(first.dot), dependents.back()->getNextNode());
  auto joined = [&](auto part, int64_t dim) {
    return concat(
        llvm::map_to_vector(siblings, [&](const Sibling &s) { return Tensor(b, part(s)); }), dim);
  };
  const Tensor operand = joined([](const Sibling &s) { return s.own(); }, first.ownDim);
  Operation *dot = b.clone(*first.chain.front());
  dot->setOperand(first.side, operand);
  Dims shape(shapeOf(dot->getResult(0)));
  shape[first.resultDim] = operand.shape()[first.ownDim];
  dot->getResult(0).setType(typeOf(dot->getResult(0)).clone(shape));

  Tensor all(b, dot->getResult(0));
  for (Operation *op : llvm::drop_begin(first.chain))
    all = isCast(op) ? convert(all, typeOf(op->getResult(0)).getElementType())
                     : all + broadcast(joined([](const Sibling &s) { return s.bias; }, 0), shape,
                                       {first.resultDim});
  int64_t start = 0;
  for (const Sibling &sibling : siblings) {
    const int64_t length = shapeOf(sibling.result())[first.resultDim];
    b.setOrigin(originOf(sibling.dot));
    sibling.result().replaceAllUsesWith(sliceAlong(all, first.resultDim, start, length));
    start += length;
  }
  for (Operation *op : dependents)
    op->moveBefore(&*b.getInsertionPoint());
}

class Merger {
public:
  Merger(Block &code, int64_t launchBytes) : code(code), launchBytes(launchBytes) {}

  void run() {
    // Once merged, products could no longer round their own results.
    for (DotOp dot : llvm::to_vector(code.getOps<DotOp>()))
      absorbNarrowing(dot);
    llvm::MapVector<Value, SmallVector<std::pair<DotOp, unsigned>, 2>> readers;
    for (auto [place, op] : llvm::enumerate(code))
      if (auto dot = dyn_cast<DotOp>(op); dot && phaseOf(dot) != Phase::Update) {
        places[dot] = static_cast<int64_t>(place);
        for (unsigned side : {0, 1})
          readers[dot->getOperand(1 - side)].emplace_back(dot, side);
      }
    for (auto &[shared, dots] : readers)
      if (dots.size() > 1 && !isWeight(shared))
        mergeAmong(dots, bytesOf(shared));
    eraseUnusedOps(code);
  }

private:
  void mergeAmong(ArrayRef<std::pair<DotOp, unsigned>> dots, int64_t sharedBytes) {
    SmallVector<Sibling> left;
    for (auto [dot, side] : dots)
      if (places.contains(dot))
        if (std::optional<Sibling> sibling = Sibling::of(dot, side))
          left.push_back(*sibling);
    while (left.size() > 1) {
      SmallVector<Sibling> group = takeGroup(left, sharedBytes);
      sortNearby(group);
      if (group.size() > 1)
        keepIndependent(group);
      if (group.size() < 2 || savedBytes(group, sharedBytes) <= 0)
        continue;
      merge(group);
      for (const Sibling &sibling : group)
        places.erase(sibling.dot);
    }
  }

  /// Removes the first sibling from `left`, with those that may merge with it, and returns them.
  SmallVector<Sibling> takeGroup(SmallVector<Sibling> &left, int64_t sharedBytes) const {
    SmallVector<Sibling> group, others;
    int64_t room = std::max(kMostGrowth * sharedBytes, launchBytes);
    for (const Sibling &sibling : left) {
      const int64_t bytes = std::max(bytesOf(sibling.result()), bytesOf(sibling.own()));
      const bool fits =
          group.empty() || (bytes <= room && sibling.isLike(group.front()) &&
                            std::abs(places.at(sibling.dot) - places.at(group[0].dot)) <= kReach);
      (fits ? group : others).push_back(sibling);
      room -= fits ? bytes : 0;
    }
    left = others;
    return group;
  }

  static void keepIndependent(SmallVector<Sibling> &group) {
    const SetVector<Operation *> dependents = dependentsOf(group);
    llvm::erase_if(group, [&](const Sibling &sibling) {
      return dependents.contains(sibling.own().getDefiningOp()) ||
             (sibling.bias && dependents.contains(sibling.bias.getDefiningOp()));
    });
  }

  /// The traffic that merging saves, where a launch counts as `launchBytes`.
  int64_t savedBytes(ArrayRef<Sibling> group, int64_t sharedBytes) const {
    const int64_t concatenations = group.front().bias ? 2 : 1;
    int64_t saved =
        (std::ssize(group) - 1) * (sharedBytes + launchBytes) - concatenations * launchBytes;
    for (const Sibling &sibling : group) {
      saved -= 2 * bytesOf(sibling.own());
      if (sibling.needsKernel())
        saved -= 2 * bytesOf(sibling.result()) + launchBytes;
    }
    return saved;
  }

  Block &code;
  int64_t launchBytes;
  /// Where each product that is not merged yet stood at first.
  DenseMap<Operation *, int64_t> places;
};

struct MergeSiblings : impl::MergeSiblingsBase<MergeSiblings> {
  void runOnOperation() override {
    const int64_t launchBytes = Target::of(getOperation()).launchBytes;
    for (Block *code : blocksOf(getOperation()))
      Merger(*code, launchBytes).run();
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
