// A collective costs a latency whatever its size, so neighbours of one kind are merged into a
// bucket:
//
//     a = f(x), all_reduce(a), b = g(x), all_reduce(b), h(a, b)
//       =>  a = f(x), b = g(x), all_reduce(a, b), h(a, b)
//
// Collectives are taken in their order, and each joins the open bucket if that stays small enough
// and if some point lies after all its inputs and before all its users.
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/blocks.h"
#include "compiler/analysis/liveness.h"
#include "compiler/schedule/block_order.h"
#include "compiler/schedule/passes.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_BUCKETCOLLECTIVES
#include "compiler/schedule/passes.h.inc"

namespace {

using dist::CollectiveOp;

/// Collectives can share a bucket if these are equal.
using Key = std::tuple<Attribute, Attribute, Attribute, Type>;

Key keyOf(CollectiveOp op) {
  return {op.getKindAttr(), op.getReductionAttr(), op.getAxis(),
          graph::typeOf(op.getResult(0)).getElementType()};
}

/// The block that holds the op, or else its own module; and whether this is the forward pass.
std::pair<StringRef, bool> layerOf(Operation *op, const Blocks &blocks) {
  graph::ScopeAttr layer = graph::scopeOf(op);
  if (graph::ScopeAttr block = blocks.outermostAround(layer))
    layer = block;
  return {layer ? layer.getPath() : "", graph::phaseOf(op) == graph::Phase::Forward};
}

/// The last op that a collective of `value` must follow. A kernel that only prepares state for it
/// can move up with it.
Operation *lastObstacleBefore(Value value, const BlockOrder *order) {
  Operation *op = rootOf(value).getDefiningOp();
  auto isAtHand = [](Value operand) { return isPreset(rootOf(operand).getDefiningOp()); };
  if (!isa<kernel::CallOp>(op) || !op->hasOneUse() || !llvm::all_of(op->getOperands(), isAtHand))
    return op;
  Operation *last = nullptr;
  for (Value operand : op->getOperands())
    last = order->later(last, rootOf(operand).getDefiningOp());
  return last;
}

/// The first op that must follow `op`. A kernel that only adds to an accumulator can move down.
Operation *firstObstacleAfter(Operation *op, const BlockOrder *order) {
  auto isYield = llvm::IsaPred<graph::YieldOp>;
  Operation *first = nullptr;
  for (Operation *user : op->getUsers()) {
    bool canMove =
        isAlias(user) || (isa<kernel::CallOp>(user) && llvm::all_of(user->getUsers(), isYield));
    first = order->earlier(first, canMove ? firstObstacleAfter(user, order) : user);
  }
  return first;
}

void pullOperandsBefore(Operation *op, BlockOrder *order) {
  for (Value operand : op->getOperands()) {
    if (Operation *source = operand.getDefiningOp(); order->isBefore(op, source)) {
      source->moveBefore(op);
      order->notePlaced(source, op);
      pullOperandsBefore(source, order);
    }
  }
}

void pushUsersAfter(Operation *op, BlockOrder *order) {
  for (Operation *user : op->getUsers()) {
    if (order->isBefore(user, op)) {
      user->moveAfter(op);
      order->notePlaced(user, op);
      pushUsersAfter(user, order);
    }
  }
}

/// Collectives that can run as one, anywhere between `lastInput` and `firstUser`.
struct Bucket {
  BlockOrder *order;
  SmallVector<CollectiveOp> members;
  Operation *lastInput = nullptr;
  Operation *firstUser = nullptr;
  int64_t bytes = 0;
  bool isOneLayer = true;

  Bucket with(CollectiveOp op, const Blocks &blocks) const {
    Bucket grown = *this;
    grown.members.push_back(op);
    grown.bytes += transferredBytes(op);
    grown.isOneLayer &= layerOf(op, blocks) == layerOf(grown.members.front(), blocks);
    for (Value input : op.getInputs())
      grown.lastInput = order->later(grown.lastInput, lastObstacleBefore(input, order));
    grown.firstUser = order->earlier(firstUser, firstObstacleAfter(op, order));
    return grown;
  }

  bool isPossible() const {
    auto feeds = [&](Value input) {
      return llvm::is_contained(members, rootOf(input).getDefiningOp());
    };
    return (!firstUser || !lastInput || order->isBefore(lastInput, firstUser)) &&
           llvm::none_of(members.back()->getOperands(), feeds);
  }

  /// The bucket runs where its last member did, or sooner if a result is needed sooner.
  void merge() {
    if (members.size() < 2)
      return;
    SmallVector<Value> inputs;
    for (CollectiveOp member : members)
      llvm::append_range(inputs, member.getInputs());
    CollectiveOp first = members.front();
    graph::Builder b(graph::originOf(first), order->earlier(members.back(), firstUser));
    auto merged =
        CollectiveOp::create(b, first.getKind(), first.getReduction(), first.getAxis(), inputs);
    order->notePlaced(merged, merged->getNextNode());
    ResultRange results = merged.getResults();
    for (CollectiveOp member : members) {
      member->replaceAllUsesWith(results.take_front(member.getNumResults()));
      results = results.drop_front(member.getNumResults());
      member.erase();
    }
    pullOperandsBefore(merged, order);
    pushUsersAfter(merged, order);
  }
};

struct BucketCollectives : impl::BucketCollectivesBase<BucketCollectives> {
  using BucketCollectivesBase::BucketCollectivesBase;

  void runOnOperation() override {
    SymbolTableCollection symbols;
    for (graph::ProgramOp program : getOperation().getOps<graph::ProgramOp>()) {
      if (!hasTransfers(program))
        continue;
      int64_t layerBytes = overlapAllowance({*program.getBody(), symbols}, allowance) / 2;
      const Blocks blocks(program);
      for (Block *code : graph::blocksOf(program)) {
        llvm::MapVector<Key, SmallVector<CollectiveOp>> kinds;
        for (CollectiveOp op : code->getOps<CollectiveOp>())
          kinds[keyOf(op)].push_back(op);
        BlockOrder order(*code);
        for (auto &[key, ops] : kinds)
          fillBuckets(ops, layerBytes, order, blocks);
      }
    }
  }

  void fillBuckets(ArrayRef<CollectiveOp> ops, int64_t layerBytes, BlockOrder &order,
                   const Blocks &blocks) {
    Bucket bucket{&order};
    for (CollectiveOp op : ops) {
      Bucket grown = bucket.with(op, blocks);
      bool fits = grown.bytes <= bucketBytes || (grown.isOneLayer && grown.bytes <= layerBytes);
      if (!fits || !grown.isPossible()) {
        bucket.merge();
        grown = Bucket{&order}.with(op, blocks);
      }
      bucket = std::move(grown);
    }
    bucket.merge();
  }
};

} // namespace
} // namespace dtc
