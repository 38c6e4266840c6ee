#include "frontends/step/idle_keys.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/StringSet.h"

namespace dtc {
namespace {

llvm::StringSet<> scalarsInUse(mlir::ModuleOp module) {
  llvm::StringSet<> names;
  llvm::DenseSet<mlir::Operation *> needed;
  module.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (!needed.contains(op) && mlir::wouldOpBeTriviallyDead(op))
      return;
    for (mlir::Value operand : op->getOperands())
      needed.insert(operand.getDefiningOp());
    if (auto scalar = mlir::dyn_cast<graph::ScalarOp>(op))
      names.insert(scalar.getName());
  });
  return names;
}

} // namespace

void warnOfIdleKeys(mlir::ModuleOp module, llvm::ArrayRef<lang::Hyperparameter> chosen) {
  if (chosen.empty())
    return;
  const llvm::StringSet<> used = scalarsInUse(module);
  auto decidedCode = [](const lang::Guard &guard) { return guard.message.empty(); };
  for (const lang::Hyperparameter &key : chosen)
    if (!used.contains(key.key) && llvm::none_of(key.guards, decidedCode))
      mlir::emitWarning(module.getLoc()) << fmt::format(
          "{}: {}: this has no effect with the other keys as they are", key.origin, key.key);
}

} // namespace dtc
