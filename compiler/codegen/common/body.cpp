#include "compiler/codegen/common/body.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/common/functions.h"
#include "dialects/graph/functions.h"

using namespace mlir;

namespace dtc::codegen {
namespace {

kernel::ApplyOp matchApply(Value value, graph::Function function) {
  auto apply = value.getDefiningOp<kernel::ApplyOp>();
  return apply && apply.getFunction() == function ? apply : nullptr;
}

std::optional<RunningSum> matchRunningSum(kernel::ReduceOp sum, kernel::LoopsOp kernel,
                                          const DenseMap<Value, size_t> &knownFrom) {
  kernel::ApplyOp power = matchApply(sum.getInput(), graph::Function::Exp);
  kernel::ApplyOp difference =
      power ? matchApply(power.getOperand(0), graph::Function::Sub) : nullptr;
  if (!difference || sum.getReduction() != graph::Reduction::Sum ||
      registerTypeOf(sum.getType()) != sum.getType())
    return std::nullopt;
  Value shift = difference.getOperand(1);
  if (kernel.findVaryingLoops().lookup(shift) >> kernel.getParallel().size() != 0)
    return std::nullopt;
  for (Operation *user : difference.getOperand(0).getUsers())
    if (auto maximum = dyn_cast<kernel::ReduceOp>(user);
        maximum && maximum.getReduction() == graph::Reduction::Max &&
        maximum->isBeforeInBlock(sum) && knownFrom.lookup(maximum) == knownFrom.lookup(shift))
      return RunningSum{maximum, shift};
  return std::nullopt;
}

} // namespace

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

Lanes combine(graph::Reduction reduction, Lanes x, Lanes y) {
  return applyFunction(graph::combinerOf(reduction), {x, y}, InstructionSet());
}

Passes::Passes(kernel::LoopsOp kernel, bool takesRunningSums) {
  SmallVector<kernel::StoreOp> ofPoints;
  for (Operation &op : *kernel.getBody()) {
    size_t pass = 0;
    for (Value operand : op.getOperands())
      pass = std::max(pass, knownFrom.lookup(operand));
    auto reduce = dyn_cast<kernel::ReduceOp>(op);
    if (reduce && takesRunningSums)
      if (std::optional<RunningSum> running = matchRunningSum(reduce, kernel, knownFrom)) {
        runningSums[reduce] = *running;
        --pass;
      }
    for (Value result : op.getResults())
      knownFrom[result] = reduce ? pass + 1 : pass;

    auto store = dyn_cast<kernel::StoreOp>(op);
    bool storesPoints = store && !kernel.getSequential().empty() && store.getStrides().back() != 0;
    if (store)
      (storesPoints ? ofPoints : finalStores).push_back(store);
    if (storesPoints || isa<kernel::ReduceOp, kernel::StoreSumOp>(op))
      inOrder.resize(std::max(inOrder.size(), pass + 1));
    if (reduce)
      inOrder[pass].reductions.push_back(reduce);
  }
  if (inOrder.empty())
    return;
  inOrder.back().sums = llvm::to_vector(kernel.getOps<kernel::StoreSumOp>());
  inOrder.back().stores = std::move(ofPoints);
}

} // namespace dtc::codegen
