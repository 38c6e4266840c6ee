// The last batch of a set is filled up with rows that must not count. With 3 real rows of 4,
//
//     x.mean()    becomes    where(row < 3, x, 0).sum() / 3
//
// That covers every op that keeps rows apart or reduces over them. An op that moves values between
// rows cannot be masked, and the graph does not show whether it does harm: x.roll(1) brings filler
// into a real row, while a mixture of experts sorts its tokens and puts them back. So the pass only
// notes the first such op on the program, and the runtime tests whether the filler has an effect.
#include "compiler/analysis/row_analysis.h"
#include "compiler/batch/draws.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/mixes_rows.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_MASKROWS
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

SmallVector<DimPart> countedAmong(ArrayRef<DimPart> parts, CountOp count) {
  return llvm::filter_to_vector(
      parts, [&](DimPart part) { return llvm::is_contained(count.getDims(), part.dim); });
}

/// The parts of a count that have only as many positions as the real rows take up.
struct Counted {
  Counted() = default;
  Counted(CountOp count, const RowAnalysis &analysis)
      : members(countedAmong(analysis.membersOf(count.getInput()), count)) {
    for (DimPart part : countedAmong(analysis.rowsOf(count.getInput()), count)) {
      int64_t unit = analysis.rowsPerPosition(part);
      // Groups and their members together are the rows.
      if (unit > 1 && !members.empty())
        unit /= members.pop_back_val().size;
      units.push_back(unit);
    }
  }

  /// For each such part, the rows in one position.
  SmallVector<int64_t> units;
  /// Those counted without their groups, which have no one number of real rows.
  SmallVector<DimPart> members;
};

void foldCount(CountOp count, const Counted &counted, int64_t batchSize) {
  Builder b(originOf(count), count);
  auto others = static_cast<double>(product(pick(shapeOf(count.getInput()), count.getDims())));
  for (int64_t unit : counted.units)
    others = others * static_cast<double>(unit) / static_cast<double>(batchSize);
  Type type = count.getType().getElementType();
  Tensor total = constant(b, others, type);
  for (int64_t unit : counted.units) {
    Tensor real = realRows(b);
    if (unit > 1)
      real = map(Function::Quot, {real + integer(b, unit - 1), integer(b, unit)});
    total = total * convert(real, type);
  }
  count.replaceAllUsesWith(total.value());
  count.erase();
}

/// Whether `op` neither keeps the rows of its operands apart nor reduces over them.
bool mixesRows(Operation *op, const RowAnalysis &analysis) {
  if (op->getNumResults() == 0 || isa<CountOp>(op) || isOpTriviallyDead(op))
    return false;
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
    auto isLost = [&](DimPart part) { return !cutThrough(op, operand.getOperandNumber(), part); };
    return llvm::any_of(analysis.rowsOf(operand.get()), isLost) ||
           llvm::any_of(analysis.membersOf(operand.get()), isLost);
  });
}

/// An operand of a reduction, with the row of each of its elements.
struct Mask {
  OpOperand *operand;
  Value rows;
  Reduction reduction;
};

void findMasks(Operation *op, const RowAnalysis &analysis, bool withinGroups,
               SmallVectorImpl<Mask> &masks) {
  Builder b(originOf(op), op);
  auto add = [&](ArrayRef<Cut> cuts, auto rowsBy) {
    for (const Cut &cut : cuts)
      for (auto [operand, part] : llvm::zip(op->getOpOperands(), cut.parts))
        if (part)
          masks.push_back({&operand, (analysis.*rowsBy)(b, operand.get(), *part), *cut.reduction});
  };
  add(analysis.reductionsOverRows(op), &RowAnalysis::rowAt);
  if (withinGroups)
    add(analysis.reductionsOverMembers(op), &RowAnalysis::rowOfMember);
}

void maskEvaluation(ProgramOp program) {
  RowAnalysis analysis(program);
  // The analysis knows nothing of new values, so all questions come before any operand changes.
  SmallVector<std::pair<CountOp, Counted>> counts;
  Operation *meanOfGroup = nullptr;
  for (CountOp count : program.getOps<CountOp>())
    if (!counts.emplace_back(count, Counted(count, analysis)).second.members.empty())
      meanOfGroup = count;
  Operation *mixer = meanOfGroup;
  SmallVector<Mask> masks;
  for (Operation &op : *program.getBody()) {
    // A mean within groups has one divisor for all of them, so it is wrong for a group that is
    // partly filler. Masking its sum would only hide that from the runtime's test.
    findMasks(&op, analysis, /*withinGroups=*/!meanOfGroup, masks);
    if (!mixer && mixesRows(&op, analysis))
      mixer = &op;
  }
  if (mixer) {
    const std::string place = sourceOf(mixer->getLoc());
    program->setAttr(kMixesRows,
                     StringAttr::get(program.getContext(), place.empty() ? "the model" : place));
  }

  for (auto [operand, rows, reduction] : masks) {
    Builder b(originOf(operand->getOwner()), operand->getOwner());
    Tensor x(b, operand->get());
    Tensor identity = constant(b, identityOf(reduction, x.elementType()), x.elementType());
    operand->set(select(x.wrap(rows) < realRows(b), x, identity));
  }
  for (auto &[count, counted] : counts)
    foldCount(count, counted, program.getBatchSize());
}

/// A draw follows from the example's place in the set, as if the set were one batch. One that is
/// not made for each row differs from batch to batch.
void drawByExample(ProgramOp program) {
  constexpr int64_t kMostExamples = int64_t{1} << 31;
  const SmallVector<IotaOp> draws = drawnPositionsIn(program);
  if (draws.empty())
    return;
  const RowAnalysis analysis(program);
  auto batchIndex = [](Builder &b) { return runtimeScalar(b, "batch_index", b.getI64Type()); };
  for (IotaOp positions : draws) {
    if (ArrayRef<DimPart> rows = analysis.rowsOf(positions); !rows.empty()) {
      continueDraws(positions, rows.front(), kMostExamples, batchIndex);
      continue;
    }
    Builder b(originOf(positions), positions.getContext());
    b.setInsertionPointAfter(positions);
    const Tensor first = batchIndex(b) * integer(b, positions.getType().getNumElements());
    const Value shifted = Tensor(b, positions) + first;
    positions.getResult().replaceAllUsesExcept(shifted, shifted.getDefiningOp());
  }
}

struct MaskRows : impl::MaskRowsBase<MaskRows> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      if (program.getKind() == ProgramKind::Evaluate) {
        if (program.getBatchSize() > 1)
          maskEvaluation(program);
        drawByExample(program);
      }
      for (CountOp count : llvm::to_vector(program.getOps<CountOp>()))
        foldCount(count, Counted(), /*batchSize=*/1);
    }
  }
};

} // namespace
} // namespace dtc
