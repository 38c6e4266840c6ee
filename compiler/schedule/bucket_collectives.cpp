#include "compiler/memory/aliases.h"
#include "compiler/passes.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_BUCKETCOLLECTIVES
#include "compiler/passes.h.inc"

namespace {

using dist::CollectiveOp;

/// Collectives can share a bucket if these are equal.
using Key = std::tuple<Attribute, Attribute, Attribute, Type>;

Key keyOf(CollectiveOp op) {
  return {op.getKindAttr(), op.getReductionAttr(), op.getAxis(),
          graph::typeOf(op.getResult(0)).getElementType()};
}

/// Either may be null.
Operation *later(Operation *a, Operation *b) { return !a || (b && a->isBeforeInBlock(b)) ? b : a; }
Operation *earlier(Operation *a, Operation *b) {
  return !a || (b && b->isBeforeInBlock(a)) ? b : a;
}

/// Collectives that can run as one, anywhere between `lastInput` and `firstUser`.
struct Bucket {
  SmallVector<CollectiveOp> members;
  Operation *lastInput = nullptr;
  Operation *firstUser = nullptr;
  int64_t bytes = 0;

  Bucket with(CollectiveOp op) const {
    Bucket grown = *this;
    grown.members.push_back(op);
    for (auto [input, result] : llvm::zip_equal(op.getInputs(), op.getResults())) {
      grown.bytes += std::max(graph::bytesOf(input), graph::bytesOf(result));
      grown.lastInput = later(grown.lastInput, rootOf(input).getDefiningOp());
    }
    for (Operation *user : op->getUsers())
      grown.firstUser = earlier(grown.firstUser, user);
    return grown;
  }

  bool isPossible() const {
    return (!firstUser || lastInput->isBeforeInBlock(firstUser)) &&
           !llvm::is_contained(members, lastInput);
  }

  /// The bucket runs where its last member did, or sooner if a result is needed sooner.
  void merge() {
    if (members.size() < 2)
      return;
    SmallVector<Value> inputs;
    for (CollectiveOp member : members)
      llvm::append_range(inputs, member.getInputs());
    CollectiveOp first = members.front();
    OpBuilder b(earlier(members.back(), firstUser));
    auto merged = CollectiveOp::create(b, first.getLoc(), first.getKind(), first.getReduction(),
                                       first.getAxis(), inputs);
    for (Value input : inputs) {
      Operation *user = merged;
      for (Operation *alias = input.getDefiningOp(); isAlias(alias) && user->isBeforeInBlock(alias);
           user = std::exchange(alias, alias->getOperand(0).getDefiningOp()))
        alias->moveBefore(user);
    }
    ResultRange results = merged.getResults();
    for (CollectiveOp member : members) {
      member->replaceAllUsesWith(results.take_front(member.getNumResults()));
      results = results.drop_front(member.getNumResults());
      member.erase();
    }
  }
};

struct BucketCollectives : impl::BucketCollectivesBase<BucketCollectives> {
  using BucketCollectivesBase::BucketCollectivesBase;

  void runOnOperation() override {
    for (graph::ProgramOp program : getOperation().getOps<graph::ProgramOp>()) {
      llvm::MapVector<Key, SmallVector<CollectiveOp>> kinds;
      for (CollectiveOp op : program.getOps<CollectiveOp>())
        kinds[keyOf(op)].push_back(op);
      for (auto &[key, ops] : kinds)
        fillBuckets(ops);
    }
  }

  void fillBuckets(ArrayRef<CollectiveOp> ops) {
    Bucket bucket;
    for (CollectiveOp op : ops) {
      Bucket grown = bucket.with(op);
      if (grown.bytes > bucketBytes || !grown.isPossible()) {
        bucket.merge();
        grown = Bucket().with(op);
      }
      bucket = std::move(grown);
    }
    bucket.merge();
  }
};

} // namespace
} // namespace dtc
