// The backward pass gets its own copy of each forward op whose result is not to be kept. A copy
// starts from barriers, or `simplify` would merge it with the original again.
//
//   forward    %h = dot %x, %w1      backward   %x' = barrier %x
//              %a = gelu %h                     %h' = dot %x', %w1       Only %x and %y
//              %y = dot %a, %w2                 %a' = gelu %h'           outlive the
//                                               %g2 = dot %a', %dy       forward pass.
#include "compiler/analysis/op_cost.h"
#include "compiler/analysis/user_option.h"
#include "compiler/remat/passes.h"
#include "compiler/remat/recompute_choice.h"
#include "compiler/structure/specialize.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_RECOMPUTE
#include "compiler/remat/passes.h.inc"

namespace {

using namespace graph;

/// Whether the result leaves the op's segment, or is too small to be worth dropping.
bool isKept(Operation *op, const Segments &segments) {
  // What a scan stacks for its gradient is worth dropping, even if another result must be kept.
  if (isExpansion(op) || isa<ScanOp>(op))
    return false;
  if (isa<ConstantOp>(op) || shapeOf(op->getResult(0)).empty())
    return true;
  return llvm::any_of(op->getUsers(), [&](Operation *user) {
    return phaseOf(user) != Phase::Backward && segments.lookup(user) != segments.lookup(op);
  });
}

/// The ops of one segment that may be recomputed. A segment in a function counts once for each
/// call.
struct Unit {
  SmallVector<Operation *> candidates;
  /// Null outside functions.
  graph::CallOp call;
};

/// In the order of the forward pass.
std::vector<Unit> unitsOf(ProgramOp program, const Segments &segments) {
  llvm::MapVector<std::pair<Operation *, int64_t>, Unit> units;
  auto add = [&](Operation *op, graph::CallOp call) {
    if (int64_t segment = segments.lookup(op); segment && !isKept(op, segments))
      units.try_emplace({call, segment}, Unit{.call = call}).first->second.candidates.push_back(op);
  };
  for (Operation &op : *program.getBody()) {
    auto call = dyn_cast<graph::CallOp>(op);
    if (!call)
      add(&op, nullptr);
    else if (call.getStates())
      for (Operation *inner : opsOf({entryOf(call), exitOf(call), {}}))
        add(inner, call);
  }
  return std::vector<Unit>(llvm::make_second_range(units).begin(),
                           llvm::make_second_range(units).end());
}

/// The ops to recompute. Calls of a function that choose differently get functions of their own.
DenseSet<Operation *> chooseDropped(ProgramOp program, Segments &segments, double level) {
  const std::vector<Unit> units = unitsOf(program, segments);
  const RecomputeCosts costs(
      llvm::map_to_vector(units,
                          [](const Unit &unit) { return ArrayRef<Operation *>(unit.candidates); }),
      level);
  DenseSet<Operation *> dropped;
  DenseMap<Operation *, SmallVector<Operation *>> choicesOfCalls;
  for (auto [index, unit] : llvm::enumerate(units)) {
    if (unit.call)
      llvm::append_range(choicesOfCalls[unit.call], costs.choose(index));
    else
      dropped.insert_range(costs.choose(index));
  }
  for (FuncOp function : llvm::to_vector(program.getOps<FuncOp>())) {
    auto choiceOf = [&](graph::CallOp call) { return choicesOfCalls.lookup(call); };
    const auto groups = groupCalls(function, choiceOf);
    dropped.insert_range(choiceOf(groups.front().front()));
    for (ArrayRef<graph::CallOp> calls : llvm::drop_begin(groups)) {
      IRMapping copies;
      specialize(calls, copies);
      for (auto [op, copy] : copies.getOperationMap())
        if (int64_t segment = segments.lookup(op))
          segments[copy] = segment;
      for (Operation *op : choiceOf(calls.front()))
        dropped.insert(copies.lookup(op));
    }
  }
  return dropped;
}

class Recomputer {
public:
  Recomputer(Block &code, const Segments &segments, const DenseSet<Operation *> &dropped)
      : code(code), segments(segments), dropped(dropped) {
    for (auto [position, op] : llvm::enumerate(code))
      positions[&op] = position;
  }

  /// Returns whether anything is recomputed.
  bool run() {
    for (Operation &user : code) {
      if (phaseOf(&user) != Phase::Backward)
        continue;
      for (OpOperand &operand : user.getOpOperands())
        if (Operation *source = operand.get().getDefiningOp(); dropped.contains(source))
          operand.set(recompute(operand.get(), segments.lookup(source), &user));
    }
    return !copies.empty();
  }

private:
  bool isCopied(Operation *op, int64_t segment) const {
    return isExpansion(op) || (dropped.contains(op) && segments.lookup(op) == segment);
  }

  /// Builds, before `user`, whatever the segment's copy of `wanted` still lacks.
  Value recompute(Value wanted, int64_t segment, Operation *user) {
    IRMapping &copy = copies[segment];
    llvm::SetVector<Operation *> missing;
    if (!copy.contains(wanted))
      missing.insert(wanted.getDefiningOp());
    for (size_t i = 0; i < missing.size(); ++i)
      for (Value operand : missing[i]->getOperands())
        if (!copy.contains(operand) && isCopied(operand.getDefiningOp(), segment))
          missing.insert(operand.getDefiningOp());
    auto ops = missing.takeVector();
    llvm::sort(ops, [&](Operation *a, Operation *b) { return positions.at(a) < positions.at(b); });

    for (Operation *op : ops) {
      Builder b(originOf(op).withPhase(Phase::Recompute), user);
      for (Value operand : op->getOperands())
        if (!copy.contains(operand) && !isa<ReadOp, ConstantOp, KeyOp>(operand.getDefiningOp()))
          copy.map(operand, BarrierOp::create(b, operand.getType(), operand, segment));
      b.clone(*op, copy)->walk(
          [](Operation *each) { setOrigin(each, originOf(each).withPhase(Phase::Recompute)); });
    }
    return copy.lookup(wanted);
  }

  Block &code;
  const Segments &segments;
  const DenseSet<Operation *> &dropped;
  /// Asking MLIR for the order would number the whole block again after each insertion.
  DenseMap<Operation *, size_t> positions;
  std::map<int64_t, IRMapping> copies;
};

struct Recompute : impl::RecomputeBase<Recompute> {
  using RecomputeBase::RecomputeBase;

  void runOnOperation() override {
    const bool isAutomatic = level >= 0;
    if (!all && !isAutomatic && modules.empty())
      return;
    for (ProgramOp program : programsOf(getOperation(), ProgramKind::Train)) {
      Segments segments = all || isAutomatic ? segmentsOfWholeModel(program)
                                             : segmentsMatching(program, modules, chunks);
      const DenseSet<Operation *> dropped =
          chooseDropped(program, segments, isAutomatic ? level.getValue() : 1);
      bool savesAnything = false;
      for (Block *code : flatBlocksOf(program))
        savesAnything |= Recomputer(*code, segments, dropped).run();
      if (!savesAnything)
        emitWarning(program.getLoc())
            << UserOption::Recompute << " saves nothing: the backward pass needs "
            << (isAutomatic ? "nothing that is cheap enough to compute again"
                            : "only what enters and leaves the chosen modules");
    }
  }
};

} // namespace
} // namespace dtc
