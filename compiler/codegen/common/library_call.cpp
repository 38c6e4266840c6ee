#include "compiler/codegen/common/library_call.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace dtc::codegen {

Lanes callLibrary(StringRef function, ArrayRef<Lanes> operands) {
  Builder &b = operands.front().builder();
  Type type = operands.front().elementType();
  std::string name = function.str() + (type.isF32() ? "f" : "");
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto atTop = Builder::atBlockBegin(b.getLoc(), module.getBody());
    SmallVector<Type> parameters(operands.size(), type);
    callee = LLVM::LLVMFuncOp::create(atTop, name, LLVM::LLVMFunctionType::get(type, parameters));
  }

  int64_t lanes = std::max(operands.front().count(), operands.back().count());
  SmallVector<Value> results;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    auto scalars = llvm::map_to_vector(operands, [&](Lanes x) { return x.lane(lane).value(); });
    results.push_back(LLVM::CallOp::create(b, callee, scalars).getResult());
  }
  if (lanes == 1)
    return {b, results.front()};
  return {b, vector::FromElementsOp::create(b, VectorType::get(lanes, type), results)};
}

} // namespace dtc::codegen
