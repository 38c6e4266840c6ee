#include "compiler/fusion/expansions.h"
#include "compiler/fusion/kernel_table.h"
#include "compiler/passes.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMCONVOLUTIONS
#include "compiler/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;
using enum Unknown;

/// Whether cuDNN is sure to have a deterministic algorithm, which it is not for the gradients of a
/// dilated convolution.
bool suitsLibrary(ConvolveOp op) {
  DimsRef x = shapeOf(op.getTensor(Input)), w = shapeOf(op.getTensor(Weight));
  DimsRef y = shapeOf(op.getTensor(Output));
  if (op.getType().getElementType().isF64() || op.getStrides().size() > 3 ||
      !llvm::isInt<32>(std::max({product(x), product(w), product(y)})))
    return false;
  return llvm::all_of(llvm::seq(op.getStrides().size()), [&](size_t i) {
    int64_t span = (w[i + 2] - 1) * op.getDilations()[i], padding = op.getPadding()[i];
    int64_t room = x[i + 2] + 2 * padding - span - 1;
    return padding <= span && room >= 0 && y[i + 2] == room / op.getStrides()[i] + 1 &&
           (op.getDilations()[i] == 1 || op.getUnknown() == Output);
  });
}

void replaceWithCall(ConvolveOp op, bool tf32, KernelTable &table) {
  // A line is an image of height 1.
  auto lifted = [&](DimsRef numbers, int64_t height) {
    return op.getStrides().size() > 1 ? Dims(numbers)
                                      : join({numbers.drop_back(), {height, numbers.back()}});
  };
  auto shape = [&](Unknown which) { return lifted(shapeOf(op.getTensor(which)), 1); };
  // cuDNN sums in f32, but gives its result in the operands' type.
  absorbNarrowing(op);
  auto type = cast<FloatType>(op.getLhs().getType().getElementType());
  Builder b(op.getLoc(), op.getContext());
  StringRef name =
      table.add(kernel::ConvolutionOp::create(
                    b, "convolution", type, op.getUnknown(), shape(Input), shape(Weight),
                    shape(Output), lifted(op.getStrides(), 1), lifted(op.getPadding(), 0),
                    lifted(op.getDilations(), 1), op.getGroups(), tf32)
                    .getOperation());
  SmallVector<Value, 2> operands(op.getOperands());
  if (op.getUnknown() == Input)
    std::swap(operands[0], operands[1]);
  b.setInsertionPoint(op);
  auto call = kernel::CallOp::create(b, op.getType().clone(type), name, operands, {1});
  op.replaceAllUsesWith(convert({b, call.getResult(0)}, op.getType().getElementType()).value());
  op.erase();
}

struct FormConvolutions : impl::FormConvolutionsBase<FormConvolutions> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    for (Block *code : blocksOf(getOperation()))
      for (ConvolveOp op : llvm::to_vector(code->getOps<ConvolveOp>()))
        if (suitsLibrary(op))
          replaceWithCall(op, tf32, table);
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
