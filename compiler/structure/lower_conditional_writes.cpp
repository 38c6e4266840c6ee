// Turns the predicate of a write into a select between the new value and the old one.
//
//   graph.write @w, %new if %ok      =>   %kept = select(%ok, %new, read @w)
//                                         graph.write @w, %kept
//
// Two cases would cost time or memory if the select stood right at the write.
//
// A state that changes only now and then, such as a preconditioner's inverse, would be read and
// written in every step. So the select goes inside the graph.when:
//
//   %next = when(%due, %new, %old)   =>   %next = when(%due, select(%ok, %new, %old), %old)
//   graph.write @s, %next if %ok          graph.write @s, %next
//
// And a stack whose new value has other users, such as a preconditioner's factors, would exist
// twice, before the select and after it. So those users take the select's result.
//
// In both cases the other users see the old value if the predicate fails. That is right only if all
// that they compute is thrown away then, which `opsThatMatterOnlyIf` makes sure of.
#include "compiler/structure/conditions.h"
#include "compiler/structure/passes.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_LOWERCONDITIONALWRITES
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

/// The ops whose results reach only writes that need `predicate` to hold, and outputs. An output of
/// a skipped step means nothing.
DenseSet<Operation *> opsThatMatterOnlyIf(Value predicate, Block &code) {
  DenseSet<Operation *> ops;
  auto isConditional = [&](OpOperand &use) {
    auto write = dyn_cast<WriteOp>(use.getOwner());
    if (!write)
      return ops.contains(use.getOwner());
    return &use == &write.getValueMutable() && implies(write.getPredicate(), predicate);
  };
  for (Operation &op : llvm::reverse(code))
    if (isa<OutputOp>(op) || (op.getNumResults() > 0 && llvm::all_of(op.getUses(), isConditional)))
      ops.insert(&op);
  return ops;
}

/// Returns whether the select has users that stand before it.
bool lower(WriteOp write, StateOp state, const DenseSet<Operation *> &conditional) {
  auto b = Builder::atBlockEnd(originOf(write).withPhase(Phase::Update), write->getBlock());
  OpOperand *use = &write.getValueMutable();
  Value old;
  while (auto when = use->get().getDefiningOp<WhenOp>()) {
    auto read = when.getOtherwise().getDefiningOp<ReadOp>();
    if (!read || read.getStateAttr() != write.getStateAttr() || !conditional.contains(when))
      break;
    use = &when.getValueMutable();
    old = read;
  }
  if (!old)
    old = ReadOp::create(b, state.getType(), state.getSymName(), state.getPerRow());

  Value next = use->get();
  Value kept = select({b, write.getPredicate()}, {b, next}, {b, old});
  use->set(kept);
  const bool isShared = state.getMembers() && conditional.contains(next.getDefiningOp());
  if (isShared)
    next.replaceAllUsesExcept(kept, kept.getDefiningOp());
  write.getPredicateMutable().clear();
  write->moveAfter(kept.getDefiningOp());
  setOrigin(write, b.getOrigin());
  return isShared || use->getOwner() != write;
}

struct LowerConditionalWrites : impl::LowerConditionalWritesBase<LowerConditionalWrites> {
  void runOnOperation() override {
    SymbolTable states(getOperation());
    for (Block *code : blocksOf(getOperation())) {
      auto writes = llvm::filter_to_vector(code->getOps<WriteOp>(),
                                           [](WriteOp write) { return !!write.getPredicate(); });
      DenseMap<Value, DenseSet<Operation *>> conditional;
      for (WriteOp write : writes)
        if (Value predicate = write.getPredicate(); !conditional.contains(predicate))
          conditional[predicate] = opsThatMatterOnlyIf(predicate, *code);
      bool isOutOfOrder = false;
      for (WriteOp write : writes)
        isOutOfOrder |= lower(write, states.lookup<StateOp>(write.getState()),
                              conditional.at(write.getPredicate()));
      if (isOutOfOrder)
        restoreDataflowOrder(*code);
    }
  }
};

} // namespace
} // namespace dtc
