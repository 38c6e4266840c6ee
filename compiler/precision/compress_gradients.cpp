#include "compiler/analysis/inlined_view.h"
#include "compiler/analysis/user_option.h"
#include "compiler/precision/passes.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/casts.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_COMPRESSGRADIENTS
#include "compiler/precision/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

bool sumsOverRows(Operation *op) {
  auto collective = dyn_cast<CollectiveOp>(op);
  return collective && collective.getReduction() == Reduction::Sum &&
         collective.getAxis().splitsInputs();
}

/// The backward pass's sums over the batch that no computation on rows waits for, but for a
/// preconditioner's statistics, whose squares need more range than the gradients.
SmallVector<CollectiveOp> findGradientSums(ProgramOp program) {
  const InlinedView view(program);
  DenseSet<Operation *> onRows, feedsRows;
  auto comesFromRows = [&](Value operand) {
    return llvm::any_of(view.sourcesOf(operand),
                        [&](Value source) { return onRows.contains(source.getDefiningOp()); });
  };
  auto goesToRows = [&](Value result) {
    return llvm::any_of(view.usesOf(result), [&](OpOperand *use) {
      Operation *user = use->getOwner();
      return user->getNumResults() > 0 && (onRows.contains(user) || feedsRows.contains(user));
    });
  };
  // What one block hands to the next is seen only in a later sweep.
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation *op : view.ops())
      if (!sumsOverRows(op) && phaseOf(op) != Phase::Update &&
          (bringsRows(op) || llvm::any_of(op->getOperands(), comesFromRows)))
        changed |= onRows.insert(op).second;
    for (Operation *op : llvm::reverse(view.ops()))
      if (llvm::any_of(op->getResults(), goesToRows))
        changed |= feedsRows.insert(op).second;
  }
  return llvm::filter_to_vector(view.opsOf<CollectiveOp>(), [&](CollectiveOp sum) {
    return sumsOverRows(sum) && !feedsRows.contains(sum) && phaseOf(sum) == Phase::Backward &&
           originOf(sum).purpose() != Purpose::Statistics && isF32(sum->getResult(0));
  });
}

void compress(CollectiveOp sum, Type type, double factor) {
  Builder b(originOf(sum), sum);
  for (OpOperand &term : sum->getOpOperands())
    term.set(convert(Tensor(b, term.get()) * factor, type));
  b.setInsertionPointAfter(sum);
  for (Value result : sum.getResults()) {
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    result.setType(typeOf(result).clone(type));
    Value restored = convert({b, result}, b.getF32Type()) * (1 / factor);
    for (OpOperand *use : uses)
      use->set(restored);
  }
}

struct CompressGradients : impl::CompressGradientsBase<CompressGradients> {
  using CompressGradientsBase::CompressGradientsBase;

  void runOnOperation() override {
    mlir::Builder b(&getContext());
    Type sent = llvm::StringSwitch<Type>(type)
                    .Case("f32", b.getF32Type())
                    .Case("f16", b.getF16Type())
                    .Case("bf16", b.getBF16Type())
                    .Default(nullptr);
    if (!sent || predivisor <= 0) {
      getOperation().emitError("needs f32, f16 or bf16, and a predivisor above 0");
      return signalPassFailure();
    }
    double ranks = 1;
    for (AxisAttr axis : meshOf(getOperation()))
      if (axis.splitsInputs())
        ranks *= static_cast<double>(axis.getRanks());
    SmallVector<CollectiveOp> sums;
    for (ProgramOp program : programsOf(getOperation(), ProgramKind::Train))
      sums.append(findGradientSums(program));
    for (CollectiveOp sum : sums)
      compress(sum, sent, ranks / predivisor);
    if (sums.empty())
      emitWarning(getOperation().getLoc())
          << UserOption::GradientType << " and " << UserOption::GradientPredivisor
          << " change nothing: no gradient travels between ranks";
  }
};

} // namespace
} // namespace dtc
