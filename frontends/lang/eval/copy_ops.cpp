#include "frontends/lang/eval/copy_ops.h"

namespace dtc::lang {

mlir::Value copyOps(graph::Builder &b, mlir::Value value, mlir::IRMapping &copies,
                    Substitute substitute) {
  // Chains of ops can be far deeper than the stack. The flag says that the operands are done.
  std::vector<std::pair<mlir::Value, bool>> pending = {{value, false}};
  while (!pending.empty()) {
    auto [next, isReady] = pending.back();
    pending.pop_back();
    if (copies.contains(next))
      continue;
    mlir::Operation *op = next.getDefiningOp();
    if (isReady) {
      graph::setOrigin(b.clone(*op, copies), b.getOrigin());
    } else if (mlir::Value standIn = substitute(op)) {
      copies.map(next, standIn);
    } else {
      pending.emplace_back(next, true);
      for (mlir::Value operand : llvm::reverse(op->getOperands()))
        pending.emplace_back(operand, false);
    }
  }
  return copies.lookup(value);
}

} // namespace dtc::lang
