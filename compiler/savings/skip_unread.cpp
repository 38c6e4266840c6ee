// A slice tells which positions of a tensor are read. That knowledge moves up through each op that
// has a factor there, for as long as all readers of a value agree on the factor.
#include "compiler/passes.h"
#include "compiler/sharding/parts.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SKIPUNREAD
#include "compiler/passes.h.inc"

namespace {

using namespace graph;

/// The positions [first, end) of a part.
struct Stretch {
  int64_t length() const { return end - first; }
  /// Less is not worth the odd sizes.
  bool savesEnough() const { return 4 * length() <= 3 * part.size; }

  DimPart part;
  int64_t first = 0, end = 0;
};

/// Along the dimension of which the slice takes the smallest share.
std::optional<Stretch> stretchOf(SliceOp slice) {
  std::optional<Stretch> best;
  for (auto [dim, size, start, step, length] : llvm::enumerate(
           shapeOf(slice.getInput()), slice.getStarts(), slice.getSteps(), shapeOf(slice)))
    if (step == 1 && (!best || length * best->part.size < best->length() * size))
      best = {{.dim = static_cast<int64_t>(dim), .size = size}, start, start + length};
  return best;
}

/// `x` has `held` of a part; returns it with only `wanted`.
Tensor narrow(Tensor x, Stretch held, Stretch wanted) {
  if (held.length() == wanted.length())
    return x;
  int64_t dim = held.part.dim, stride = held.part.stride;
  int64_t outer = x.shape()[dim] / (held.length() * stride), first = wanted.first - held.first;
  if (outer == 1)
    return sliceAlong(x, dim, first * stride, wanted.length() * stride);
  DimsRef before = x.shape().take_front(dim), after = x.shape().drop_front(dim + 1);
  Tensor apart = reshape(x, join({before, {outer, held.length(), stride}, after}));
  return reshape(sliceAlong(apart, dim + 1, first, wanted.length()),
                 join({before, {outer * wanted.length() * stride}, after}));
}

class Narrower {
public:
  void run(Block &code) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
      if (!eraseIfIdle(&op))
        findWhatIsRead(&op);
    for (Operation &op : code)
      if (auto slice = dyn_cast<SliceOp>(op))
        follow(slice);
      else if (plans.contains(&op))
        narrowIfWorthIt(&op, plans.at(&op));
  }

private:
  struct Plan {
    Stretch read;
    Cut cut;
  };

  /// A layer's mark would hold on to all its features, and only a preconditioner needs one.
  static bool eraseIfIdle(Operation *op) {
    if (auto layer = dyn_cast<LayerOp>(op);
        layer && llvm::none_of(layer->getUsers(), llvm::IsaPred<GradientOp>))
      layer.replaceAllUsesWith(layer.getInput());
    if (!isOpTriviallyDead(op))
      return false;
    op->erase();
    return true;
  }

  std::optional<Stretch> readThrough(OpOperand &use) const {
    if (auto slice = dyn_cast<SliceOp>(use.getOwner()))
      return stretchOf(slice);
    auto plan = plans.find(use.getOwner());
    std::optional<DimPart> part =
        plan == plans.end() ? std::nullopt : plan->second.cut.parts[use.getOperandNumber()];
    if (!part)
      return std::nullopt;
    return Stretch{*part, plan->second.read.first, plan->second.read.end};
  }

  void findWhatIsRead(Operation *op) {
    // These three depend on where their elements are.
    if (op->getNumResults() != 1 || isa<IotaOp, SliceOp, PadOp>(op))
      return;
    std::optional<Stretch> all;
    for (OpOperand &use : op->getUses()) {
      std::optional<Stretch> read = readThrough(use);
      if (!read || (all && all->part != read->part))
        return;
      all =
          all ? Stretch{all->part, std::min(all->first, read->first), std::max(all->end, read->end)}
              : read;
    }
    if (!all || !all->savesEnough())
      return;
    if (std::optional<Cut> cut = cutThrough(op, op->getNumOperands(), all->part))
      plans[op] = {*all, *cut};
  }

  /// Only a product is worth it, and then all that lies between that and the slices must follow.
  void narrowIfWorthIt(Operation *op, const Plan &plan) {
    if (!isa<Product>(op) &&
        llvm::none_of(op->getOperands(), [&](Value x) { return narrowed.contains(x); }))
      return;
    Builder b(op->getLoc(), op);
    for (auto [operand, part] : llvm::zip(op->getOpOperands(), plan.cut.parts))
      if (part)
        operand.set(narrow({b, operand.get()},
                           narrowed.lookup_or(operand.get(), Stretch{*part, 0, part->size}),
                           plan.read));
    Value result = op->getResult(0);
    Dims shape(shapeOf(result));
    DimPart part = plan.read.part;
    shape[part.dim] = shape[part.dim] / part.size * plan.read.length();
    result.setType(typeOf(result).clone(shape));
    narrowed[result] = plan.read;
  }

  void follow(SliceOp slice) {
    auto held = narrowed.find(slice.getInput());
    if (held == narrowed.end())
      return;
    Dims starts(slice.getStarts());
    starts[held->second.part.dim] -= held->second.first;
    slice.setStarts(starts);
  }

  DenseMap<Operation *, Plan> plans;
  DenseMap<Value, Stretch> narrowed;
};

struct SkipUnread : impl::SkipUnreadBase<SkipUnread> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      Narrower().run(*program.getBody());
  }
};

} // namespace
} // namespace dtc
