// dot(a0, b0) + dot(a1, b1) + ...  =>  dot(stack(a), stack(b)), over the stack's dimension too
// reduce(a0) + reduce(a1) + ...    =>  reduce(stack(a)), if that stack is there anyway
//
// A short product spends its time on reading and writing the sum so far, not on arithmetic.
#include "compiler/simplify/passes.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_JOINPRODUCTS
#include "compiler/simplify/passes.h.inc"

namespace {

using namespace graph;

constexpr size_t kFewestTerms = 3;
/// Longer products run at full speed as they are, and their operands are worth freeing early.
constexpr int64_t kLongestContraction = 256;

bool isAddition(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == Function::Add;
}

/// Whether the addition is only a step towards a longer sum.
bool isPartialSum(Operation *op) {
  return isAddition(op) && op->hasOneUse() && isAddition(*op->user_begin()) &&
         phaseOf(op) == phaseOf(*op->user_begin());
}

SmallVector<Value> termsOf(Operation *sum) {
  SmallVector<Value> terms, pending = {sum->getOperand(1), sum->getOperand(0)};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    if (isPartialSum(value.getDefiningOp()))
      llvm::append_range(pending, llvm::reverse(value.getDefiningOp()->getOperands()));
    else
      terms.push_back(value);
  }
  return terms;
}

/// The op whose result a term only rearranges, and then the views up to the term. Empty if
/// anything else uses one of them.
using Chain = SmallVector<Operation *, 2>;

Chain chainOf(Value term) {
  Chain chain;
  for (Operation *op = term.getDefiningOp(); op->hasOneUse();
       op = op->getOperand(0).getDefiningOp()) {
    chain.insert(chain.begin(), op);
    if (!isa<TransposeOp, ReshapeOp>(op))
      return chain;
  }
  return {};
}

bool areAlike(Operation *a, Operation *b) {
  return isSameComputation(a, b) && llvm::equal(a->getOperandTypes(), b->getOperandTypes());
}

SmallVector<Value> operandsOf(ArrayRef<Chain> terms, unsigned number) {
  return llvm::map_to_vector(terms,
                             [&](const Chain &term) { return term.front()->getOperand(number); });
}

Dims withDimAt(DimsRef shape, int64_t dim) {
  return join({shape.take_front(dim), {1}, shape.drop_front(dim)});
}

/// What `dims` become when a new dimension enters at `added`.
Dims shifted(DimsRef dims, int64_t added) {
  Dims result(dims);
  for (int64_t &dim : result)
    dim += dim >= added;
  return result;
}

Value stackedIn(Value part) {
  auto reshape = part.getDefiningOp<ReshapeOp>();
  return reshape ? reshape.getInput() : nullptr;
}

/// A concatenation that stacks just these values along a new dimension, in any order.
ConcatOp findStack(ArrayRef<Value> values) {
  const DenseSet<Value> wanted(values.begin(), values.end());
  auto isStack = [&](ConcatOp concat) {
    auto parts = llvm::map_to_vector(concat.getInputs(), stackedIn);
    return parts.size() == values.size() && wanted.size() == values.size() &&
           DenseSet<Value>(parts.begin(), parts.end()) == wanted &&
           concat.getDim() <= typeOf(values.front()).getRank() &&
           llvm::all_of(concat.getInputs(), [&](Value part) {
             return shapeOf(part) == DimsRef(withDimAt(shapeOf(values.front()), concat.getDim()));
           });
  };
  for (Operation *view : values.front().getUsers())
    for (Operation *user : view->getUsers())
      if (auto concat = dyn_cast<ConcatOp>(user); concat && isStack(concat))
        return concat;
  return nullptr;
}

Tensor buildStack(Builder &b, ArrayRef<Value> values, int64_t dim) {
  auto parts = llvm::map_to_vector(
      values, [&](Value value) { return reshape({b, value}, withDimAt(shapeOf(value), dim)); });
  return concat(parts, dim);
}

/// Moves the stack up to where `b` builds, if it comes later.
Tensor reuse(Builder &b, ConcatOp stack) {
  Operation *here = &*b.getInsertionPoint();
  for (Value part : stack.getInputs())
    if (here->isBeforeInBlock(part.getDefiningOp()))
      part.getDefiningOp()->moveBefore(here);
  if (here->isBeforeInBlock(stack))
    stack->moveBefore(here);
  return {b, stack};
}

Value joinDots(Builder &b, MutableArrayRef<Chain> terms) {
  auto first = cast<DotOp>(terms.front().front());
  const std::array<DimsRef, 2> contracted = {first.getLhsContracted(), first.getRhsContracted()};
  if (contracted[0].empty() ||
      product(pick(shapeOf(first.getLhs()), contracted[0])) > kLongestContraction)
    return nullptr;
  // The new dimension lies beside the contracted ones, so that together they are one of a matrix.
  auto dimFor = [&](unsigned side, bool isLast) {
    return isLast ? contracted[side].back() + 1 : contracted[side].front();
  };

  std::array<ConcatOp, 2> stacks;
  bool isLast = false;
  int64_t copiedBytes = 0;
  for (unsigned side : {0, 1}) {
    if (llvm::all_equal(operandsOf(terms, side)))
      return nullptr;
    ConcatOp stack = stacks[0] ? nullptr : findStack(operandsOf(terms, side));
    if (!stack || (stack.getDim() != dimFor(side, false) && stack.getDim() != dimFor(side, true))) {
      copiedBytes += bytesOf(first->getOperand(side));
      continue;
    }
    stacks[side] = stack;
    isLast = stack.getDim() == dimFor(side, true);
    DenseMap<Value, size_t> places;
    for (auto [place, part] : llvm::enumerate(stack.getInputs()))
      places[stackedIn(part)] = place;
    std::ranges::sort(terms, {},
                      [&](const Chain &term) { return places.at(term.front()->getOperand(side)); });
  }
  if (copiedBytes > bytesOf(first.getResult()))
    return nullptr;

  std::array<Tensor, 2> operands;
  std::array<Dims, 2> dims;
  for (unsigned side : {0, 1}) {
    int64_t dim = dimFor(side, isLast);
    operands[side] =
        stacks[side] ? reuse(b, stacks[side]) : buildStack(b, operandsOf(terms, side), dim);
    dims[side] = shifted(contracted[side], dim);
    dims[side].insert(isLast ? dims[side].end() : dims[side].begin(), dim);
  }
  auto joined = cast<DotOp>(b.clone(*first));
  joined->setOperands({operands[0].value(), operands[1].value()});
  joined.setLhsBatch(shifted(first.getLhsBatch(), dimFor(0, isLast)));
  joined.setRhsBatch(shifted(first.getRhsBatch(), dimFor(1, isLast)));
  joined.setLhsContracted(dims[0]);
  joined.setRhsContracted(dims[1]);
  return joined;
}

Value joinReductions(Builder &b, ArrayRef<Chain> terms) {
  auto first = cast<ReduceOp>(terms.front().front());
  ConcatOp stack = findStack(operandsOf(terms, 0));
  if (!stack || first.getReduction() != Reduction::Sum)
    return nullptr;
  return reduce(Reduction::Sum, reuse(b, stack),
                join({shifted(first.getDims(), stack.getDim()), {stack.getDim()}}));
}

class Joiner {
public:
  explicit Joiner(Block &code) : code(code) {}

  void run() {
    // Products first, since reductions take the stacks that they leave.
    joinAll<DotOp>(joinDots);
    joinAll<ReduceOp>(joinReductions);
  }

private:
  using Join = function_ref<Value(Builder &, MutableArrayRef<Chain>)>;

  template <typename Op>
  void joinAll(Join join) {
    SmallVector<Operation *> sums;
    int64_t barriers = 0;
    stretches.clear();
    for (Operation &op : code) {
      barriers += isa<BarrierOp>(op);
      if (isa<Op>(op))
        stretches[&op] = barriers;
      if (isAddition(&op) && !isPartialSum(&op))
        sums.push_back(&op);
    }
    bool hasChanged = false;
    for (Operation *sum : sums)
      hasChanged |= joinTerms(sum, join);
    if (hasChanged)
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
        if (isOpTriviallyDead(&op))
          op.erase();
  }

  bool joinTerms(Operation *sum, Join join) {
    SmallVector<Value> rest;
    SmallVector<SmallVector<Chain>> groups;
    for (Value term : termsOf(sum)) {
      Chain chain = chainOf(term);
      if (chain.empty() || !stretches.contains(chain.front())) {
        rest.push_back(term);
        continue;
      }
      auto *group = llvm::find_if(groups, [&](ArrayRef<Chain> known) {
        return stretches.at(known[0].front()) == stretches.at(chain.front()) &&
               std::ranges::equal(known[0], chain, areAlike);
      });
      (group == groups.end() ? groups.emplace_back() : *group).push_back(chain);
    }

    bool isJoined = false;
    for (SmallVector<Chain> &group : groups) {
      Value joined = group.size() < kFewestTerms ? nullptr : joinGroup(group, join);
      isJoined |= joined != nullptr;
      if (joined)
        rest.push_back(joined);
      else
        for (const Chain &chain : group)
          rest.push_back(chain.back()->getResult(0));
    }
    if (isJoined)
      sum->getResult(0).replaceAllUsesWith(addUp(rest, originOf(sum)));
    return isJoined;
  }

  /// The result stands where the last of the terms did.
  static Value joinGroup(MutableArrayRef<Chain> group, Join join) {
    const Chain last = *llvm::max_element(
        group, [](const Chain &x, const Chain &y) { return x[0]->isBeforeInBlock(y[0]); });
    Builder b(originOf(last.front()), last.front());
    Value joined = join(b, group);
    if (!joined)
      return nullptr;
    for (Operation *view : llvm::drop_begin(last)) {
      Operation *copy = b.clone(*view);
      copy->setOperand(0, joined);
      joined = copy->getResult(0);
    }
    return joined;
  }

  /// Each term is added as soon as it is there.
  static Value addUp(MutableArrayRef<Value> terms, Origin origin) {
    llvm::stable_sort(terms, [](Value x, Value y) {
      return x.getDefiningOp()->isBeforeInBlock(y.getDefiningOp());
    });
    Builder b(origin, origin.location().getContext());
    Value total = terms.front();
    for (Value term : terms.drop_front()) {
      bool isLater = total.getDefiningOp()->isBeforeInBlock(term.getDefiningOp());
      b.setInsertionPointAfterValue(isLater ? term : total);
      total = Tensor(b, total) + Tensor(b, term);
    }
    return total;
  }

  Block &code;
  /// For each op that may be joined, the barriers before it. Terms of different recomputed blocks
  /// stay apart, or their operands would all be alive at once.
  DenseMap<Operation *, int64_t> stretches;
};

struct JoinProducts : impl::JoinProductsBase<JoinProducts> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      Joiner(*program.getBody()).run();
  }
};

} // namespace
} // namespace dtc
