#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMDECOMPOSITIONS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

void replaceWithCall(DecomposeOp op, const Target &target, KernelTable &table) {
  DimsRef shape = op.getType().getShape();
  int64_t batch = product(shape.drop_back(2)), size = shape.back();
  int64_t scratch = target.decompositionScratchBytes(batch, size);
  Builder b(originOf(op), op.getContext());
  StringRef name = table.add(kernel::DecompositionOp::create(b, stringifyEnum(op.getKind()),
                                                             op.getType().getElementType(),
                                                             op.getKind(), batch, size, scratch)
                                 .getOperation());
  b.setInsertionPoint(op);
  SmallVector<Type> results = {op.getType(), RankedTensorType::get({scratch}, b.getI8Type())};
  op.replaceAllUsesWith(
      kernel::CallOp::create(b, results, name, op->getOperands(), {1}).getResult(0));
  op.erase();
}

struct FormDecompositions : impl::FormDecompositionsBase<FormDecompositions> {
  void runOnOperation() override {
    KernelTable table(getOperation());
    const Target target = Target::of(getOperation());
    getOperation().walk([&](DecomposeOp op) { replaceWithCall(op, target, table); });
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
