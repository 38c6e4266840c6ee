#include "compiler/fusion/kernel_table.h"
#include "compiler/fusion/libraries/activation.h"
#include "compiler/fusion/libraries/epilogue.h"
#include "compiler/fusion/libraries/product_layout.h"
#include "compiler/fusion/libraries/products.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMMATMULS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Replaces one graph.dot, and what its kernel can take in.
class CallMaker {
public:
  CallMaker(DotOp dot, const Target::Products &library, bool tf32, KernelTable &table)
      : dot(dot), library(library), tf32(tf32 && library.hasTensorCores), table(table),
        b(originOf(dot), dot),
        layout(findLayout(dot, library.hasTensorCores && usesTensorCores(dot, tf32))),
        matrix(layout.matrices[kC].tensor) {
    copyOperands(dot, layout);
    operands = {layout.matrices[kA].tensor, layout.matrices[kB].tensor};
  }

  /// Returns whether it took in an activation. Then the replaced ops stay behind unused, and the
  /// block may be out of order.
  bool run() {
    const bool hasPlainRows = layout.batch.empty() && layout.n.strides[kC] == 1;
    if (library.takesActivation && hasPlainRows && layout.isAligned())
      if (std::optional<FoundActivation> activation = findActivation(matrix, layout.n.size)) {
        callWith(*activation);
        return true;
      }
    Epilogue bias, addend = findAddend(matrix, dot);
    if (!addend.sum && (isF32(dot.getLhs()) || library.takesHalfBias) && hasPlainRows)
      bias = findBias(matrix, layout.n.size);
    callWith(bias, addend);
    return false;
  }

private:
  void callWith(const Epilogue &bias, const Epilogue &addend) {
    if (bias.sum) {
      b.setInsertionPoint(bias.sum.getDefiningOp());
      addBias(bias.values);
    }
    if (addend.sum)
      operands.push_back(addend.values);
    kernel::MatmulOp kernel = describe();
    kernel.setBias(bias.sum != nullptr);
    kernel.setAddend(addend.sum != nullptr);
    Value result = bias.sum ? bias.sum : addend.sum ? addend.sum : matrix;
    result.replaceAllUsesWith(call(kernel, result.getType()).getResult(0));
    SmallVector<Operation *> replaced = {dot};
    while (replaced.back() != result.getDefiningOp())
      replaced.push_back(*replaced.back()->user_begin());
    for (Operation *op : llvm::reverse(replaced))
      op->erase();
  }

  void callWith(const FoundActivation &activation) {
    if (activation.bias)
      addBias(activation.bias);
    if (activation.kind == kernel::Activation::GeluGradient)
      operands.push_back(activation.inputs.front().getDefiningOp()->getOperand(0));
    kernel::MatmulOp kernel = describe();
    kernel.setBias(activation.bias != nullptr);
    kernel.setActivation(activation.kind);
    kernel.setUnfused(table.add(buildUnfused(activation).release().getOperation()));
    const SmallVector<Type> types(kernel.getNumOutputs(), activation.result().getType());
    useActivated(activation, call(kernel, types));
  }

  void addBias(Value values) {
    operands.push_back(convert({b, values}, dot.getType().getElementType()));
  }

  /// A kernel without an epilogue, in no block.
  kernel::MatmulOp describe() {
    Builder apart(originOf(dot), dot.getContext());
    auto type = cast<FloatType>(dot.getLhs().getType().getElementType());
    const Dims batch = llvm::map_to_vector(layout.batch, [](auto &loop) { return loop.size; });
    return kernel::MatmulOp::create(
        apart, "matmul", type, batch, layout.m.size, layout.n.size, layout.k.size,
        layout.numbersOf(kA), layout.numbersOf(kB), layout.numbersOf(kC), /*bias=*/false,
        /*addend=*/false, tf32, /*wide=*/dot.getType().getElementType() != type,
        /*activation=*/nullptr, /*unfused=*/nullptr);
  }

  kernel::CallOp call(kernel::MatmulOp kernel, TypeRange types) {
    return kernel::CallOp::create(b, types, table.add(kernel.getOperation()), operands, {1});
  }

  DotOp dot;
  const Target::Products &library;
  bool tf32;
  KernelTable &table;
  Builder b;
  ProductLayout layout;
  /// The result, as it is stored.
  Value matrix;
  SmallVector<Value> operands;
};

struct FormMatmuls : impl::FormMatmulsBase<FormMatmuls> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    const Target::Products library = Target::of(getOperation()).products;
    for (Block *code : blocksOf(getOperation())) {
      bool hasActivations = false;
      SmallVector<DotOp> dots = llvm::to_vector(code->getOps<DotOp>());
      // GELU's gradient needs the input that the forward product stores, and a recomputed one may
      // stand after it.
      if (library.takesActivation)
        llvm::stable_sort(dots, [](DotOp x, DotOp y) { return phaseOf(x) < phaseOf(y); });
      for (DotOp dot : dots) {
        if (!isMatrixProduct(dot)) {
          dot.emitOpError("is no product of matrices; run expand-primitives first");
          return signalPassFailure();
        }
        hasActivations |= CallMaker(dot, library, tf32, table).run();
      }
      if (hasActivations) {
        restoreDataflowOrder(*code);
        eraseUnusedOps(*code);
      }
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
