#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc::graph {

namespace {

struct SameValue : DenseMapInfo<Operation *> {
  static unsigned getHashValue(Operation *op) {
    return llvm::hash_combine(hashComputation(op),
                              llvm::hash_combine_range(op->operand_begin(), op->operand_end()));
  }

  static bool isEqual(Operation *a, Operation *b) {
    auto isOp = [](Operation *op) { return op != getEmptyKey() && op != getTombstoneKey(); };
    return a == b || (isOp(a) && isOp(b) && llvm::equal(a->getOperands(), b->getOperands()) &&
                      isSameComputation(a, b));
  }
};

} // namespace

void mergeEqualOps(Block &code, Merging merging) {
  std::map<Phase, DenseSet<Operation *, SameValue>> known;
  for (Operation &op : llvm::make_early_inc_range(code)) {
    if (isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        mergeEqualOps(inner, merging);
    if (op.getNumRegions() > 0 || !isMemoryEffectFree(&op))
      continue;
    // An op without operands takes no work, whichever phase names it.
    const bool isShared = merging == Merging::AcrossPhases || op.getNumOperands() == 0;
    if (auto [first, isNew] = known[isShared ? Phase::Forward : phaseOf(&op)].insert(&op); !isNew) {
      op.replaceAllUsesWith(*first);
      op.erase();
    }
  }
}

void eraseUnusedOps(Block &code) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

llvm::StringMap<Value> mergeReads(Block &code) {
  llvm::StringMap<Value> reads;
  for (ReadOp read : llvm::make_early_inc_range(code.getOps<ReadOp>())) {
    if (auto [first, isNew] = reads.try_emplace(read.getState(), read.getResult()); !isNew) {
      read.replaceAllUsesWith(first->second);
      read.erase();
    }
  }
  return reads;
}

void restoreDataflowOrder(Block &code) {
  DenseSet<Operation *> placed;
  DenseMap<Operation *, SmallVector<Operation *, 1>> waiting;
  for (Operation *next : llvm::to_vector(llvm::make_pointer_range(code))) {
    SmallVector<Operation *> ready = {next};
    while (!ready.empty()) {
      Operation *op = ready.pop_back_val();
      auto missing = llvm::find_if(op->getOperands(), [&](Value operand) {
        return !placed.contains(operand.getDefiningOp());
      });
      if (missing != op->operand_end()) {
        waiting[(*missing).getDefiningOp()].push_back(op);
        continue;
      }
      op->moveBefore(&code, code.end());
      placed.insert(op);
      llvm::append_range(ready, llvm::reverse(waiting.lookup(op)));
    }
  }
  assert(placed.size() == code.getOperations().size() && "ops form a cycle");
}

} // namespace dtc::graph
