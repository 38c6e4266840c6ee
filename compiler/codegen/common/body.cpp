#include "compiler/codegen/common/body.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/common/functions.h"
#include "dialects/graph/functions.h"

using namespace mlir;

namespace dtc::codegen {

Lanes valueOf(kernel::ConstantOp op, Builder &b) {
  if (auto real = dyn_cast<FloatAttr>(op.getValue()))
    return Lanes::real(b, real.getValueAsDouble(), registerTypeOf(op.getType()));
  return {b, arith::ConstantOp::create(b, op.getValue())};
}

Lanes valueOf(kernel::ApplyOp op, ArrayRef<Lanes> operands, const InstructionSet &set) {
  bool isCast = op.getFunction() == graph::Function::Cast;
  return roundTo(op.getType(),
                 isCast ? operands[0] : applyFunction(op.getFunction(), operands, set), set);
}

Lanes identityOf(kernel::ReduceOp op, int64_t terms, Builder &b) {
  constexpr int64_t kLongestNarrowSum = 128;
  Type type = registerTypeOf(op.getType());
  graph::Number identity = graph::identityOf(op.getReduction(), type);
  if (op.getReduction() == graph::Reduction::Sum && terms > kLongestNarrowSum && type.isF32())
    type = b.getF64Type();
  return isa<FloatType>(type) ? Lanes::real(b, identity.real, type)
                              : Lanes::integer(b, identity.integer, type);
}

Lanes combine(kernel::ReduceOp op, Lanes x, Lanes y) {
  return applyFunction(graph::combinerOf(op.getReduction()), {x, y}, InstructionSet());
}

Passes::Passes(kernel::LoopsOp kernel) {
  SmallVector<kernel::StoreOp> ofPoints;
  for (Operation &op : *kernel.getBody()) {
    size_t pass = 0;
    for (Value operand : op.getOperands())
      pass = std::max(pass, knownFrom.lookup(operand));
    for (Value result : op.getResults())
      knownFrom[result] = pass + isa<kernel::ReduceOp>(op);

    auto store = dyn_cast<kernel::StoreOp>(op);
    bool storesPoints = store && !kernel.getSequential().empty() && store.getStrides().back() != 0;
    if (store)
      (storesPoints ? ofPoints : finalStores).push_back(store);
    if (storesPoints || isa<kernel::ReduceOp>(op))
      inOrder.resize(std::max(inOrder.size(), pass + 1));
    if (auto reduce = dyn_cast<kernel::ReduceOp>(op))
      inOrder[pass].reductions.push_back(reduce);
  }
  if (!ofPoints.empty())
    inOrder.back().stores = std::move(ofPoints);
}

} // namespace dtc::codegen
