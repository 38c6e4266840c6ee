#include "compiler/fusion/fusible.h"

#include "compiler/fusion/phases.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

bool isCheap(Function function) {
  using enum Function;
  return !llvm::is_contained({Quot, Rem, Pow, Atan2, Exp, Expm1, Log, Log1p, Sqrt, Rsqrt, Tanh,
                              Logistic, Erf, Sin, Cos, Philox},
                             function);
}

std::optional<Dims> pieceOf(Operation *op) {
  constexpr int64_t kMostChoices = 4;
  auto concat = dyn_cast<ConcatOp>(op);
  if (!concat || concat.getNumOperands() <= kMostChoices)
    return std::nullopt;
  Dims piece(shapeOf(concat));
  int64_t &length = piece[concat.getDim()], whole = length;
  for (Value part : concat.getInputs())
    length = std::gcd(length, shapeOf(part)[concat.getDim()]);
  if (whole / length > kMostChoices * concat.getNumOperands())
    return std::nullopt;
  return piece;
}

Value addendOf(ScatterOp scatter) {
  auto sum = scatter->hasOneUse() ? dyn_cast<MapOp>(*scatter->user_begin()) : MapOp();
  // A sum in the update, such as weight decay, is free in the update's own kernel.
  if (!sum || sum.getFunction() != Function::Add || fusionPhaseOf(sum) != fusionPhaseOf(scatter))
    return nullptr;
  Value addend = sum.getOperand(sum.getOperand(0) == scatter), source = unshaped(addend);
  // Of two scatters, the second operand is added to the first.
  if (isa<View, PadOp, IotaOp, ConstantOp>(source.getDefiningOp()) ||
      (addend == sum.getOperand(1) && addend.getDefiningOp<ScatterOp>()))
    return nullptr;
  return addend;
}

bool isFusible(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op))
    return constant.getValue().isSplat() && !constant.getLoaded();
  return isa<View, IotaOp, MapOp, PadOp, ConcatOp, ReduceOp, GatherOp, ScatterOp>(op);
}

Value unshaped(Value value) {
  while (auto reshape = value.getDefiningOp<ReshapeOp>())
    value = reshape.getInput();
  return value;
}

} // namespace dtc::fusion
