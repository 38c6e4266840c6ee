#include "compiler/remat/passes.h"
#include "compiler/remat/recompute_choice.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_RECOMPUTE
#include "compiler/remat/passes.h.inc"

namespace {

using namespace graph;

class Recomputer {
public:
  Recomputer(ProgramOp program, Segments allSegments, double level)
      : program(program), segments(std::move(allSegments)) {
    SmallVector<Operation *> candidates;
    for (Operation &op : *program.getBody())
      if (int64_t segment = segments.lookup(&op); segment && !isKept(&op, segment))
        candidates.push_back(&op);
    dropped = chooseByCost(candidates, segments, level);
  }

  /// Returns whether anything is recomputed.
  bool run() {
    for (Operation &user : *program.getBody()) {
      if (phaseOf(&user) != Phase::Backward)
        continue;
      for (OpOperand &operand : user.getOpOperands())
        if (Operation *source = operand.get().getDefiningOp(); dropped.contains(source))
          operand.set(recompute(operand.get(), segments.lookup(source), &user));
    }
    return !copies.empty();
  }

private:
  /// These take no memory, because fusion repeats them in their users.
  static bool isFree(Operation *op) { return isa<BroadcastOp, IotaOp>(op) || isWidening(op); }

  bool isKept(Operation *op, int64_t segment) const {
    if (isFree(op))
      return false;
    if (isa<ConstantOp>(op) || shapeOf(op->getResult(0)).empty())
      return true;
    return llvm::any_of(op->getUsers(), [&](Operation *user) {
      return phaseOf(user) != Phase::Backward && segments.lookup(user) != segment;
    });
  }

  bool isCopied(Operation *op, int64_t segment) const {
    return isFree(op) || (dropped.contains(op) && segments.lookup(op) == segment);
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
    // Forward ops never move here, so their order was taken once.
    llvm::sort(ops, [&](Operation *a, Operation *b) { return positionOf(a) < positionOf(b); });

    for (Operation *op : ops) {
      Builder b(originOf(op).withPhase(Phase::Recompute), user);
      for (Value operand : op->getOperands())
        if (!copy.contains(operand) && !isa<ReadOp, ConstantOp, KeyOp>(operand.getDefiningOp()))
          copy.map(operand, BarrierOp::create(b, operand.getType(), operand, segment));
      setOrigin(b.clone(*op, copy), b.getOrigin());
    }
    return copy.lookup(wanted);
  }

  size_t positionOf(Operation *op) {
    if (positions.empty())
      for (auto [position, each] : llvm::enumerate(*program.getBody()))
        positions[&each] = position;
    return positions.lookup(op);
  }

  ProgramOp program;
  Segments segments;
  DenseSet<Operation *> dropped;
  DenseMap<Operation *, size_t> positions;
  std::map<int64_t, IRMapping> copies;
};

struct Recompute : impl::RecomputeBase<Recompute> {
  using RecomputeBase::RecomputeBase;

  void runOnOperation() override {
    ProgramOp program = ProgramOp::find(getOperation(), ProgramKind::Train);
    bool isAutomatic = level >= 0;
    if (!program || (!all && !isAutomatic && modules.empty()))
      return;
    Segments segments = all || isAutomatic ? segmentsOfWholeModel(program)
                                           : segmentsMatching(program, modules, chunks);
    if (!Recomputer(program, std::move(segments), isAutomatic ? level.getValue() : 1).run())
      emitWarning(program.getLoc())
          << "memory.recompute saves nothing: the backward pass needs "
          << (isAutomatic ? "nothing that is cheap enough to compute again"
                          : "only what enters and leaves the chosen modules");
  }
};

} // namespace
} // namespace dtc
