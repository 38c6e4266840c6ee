#include "compiler/codegen/cuda/threads.h"

#include "compiler/codegen/cuda/mapping.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

template <typename Op>
Lanes indexOf(Builder &b) {
  return Lanes(b, Op::create(b, gpu::Dimension::x)).to<arith::IndexCastOp>(b.getI32Type());
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect, vector::VectorDialect>();
}

LogicalResult lowerToNvvm(ModuleOp module) {
  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(32);
  LLVMTypeConverter types(context, options);
  RewritePatternSet patterns(context);
  // These come last, as they would also turn exact instructions into libdevice's approximations.
  populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/0);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

void markEntry(Operation *function, int64_t threads, int64_t residentBlocks) {
  mlir::Builder b(function);
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    b.getDenseI32ArrayAttr({static_cast<int32_t>(threads), 1, 1}));
  // Without any such number, the assembler spills a few registers to make room for one more block.
  function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    b.getI32IntegerAttr(static_cast<int32_t>(residentBlocks)));
}

Lanes threadIndex(Builder &b) { return indexOf<gpu::ThreadIdOp>(b); }
Lanes blockIndex(Builder &b) { return indexOf<gpu::BlockIdOp>(b); }

void barrier(Builder &b) { gpu::BarrierOp::create(b); }

Lanes exchange(Lanes x, int64_t bit) {
  Builder &b = x.builder();
  Type type = x.elementType(), word = b.getI32Type();
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 32)
    return {b, gpu::ShuffleOp::create(b, x, bit, kWarp, gpu::ShuffleMode::XOR).getShuffleResult()};
  if (x.isFloat())
    return exchange(x.to<arith::BitcastOp>(b.getI64Type()), bit).to<arith::BitcastOp>(type);
  if (width < 32)
    return exchange(x.to<arith::ExtUIOp>(word), bit).to<arith::TruncIOp>(type);
  auto half = [&](Lanes bits) {
    return exchange(bits.to<arith::TruncIOp>(word), bit).to<arith::ExtUIOp>(type);
  };
  Lanes low = half(x);
  return half(x >> 32) << 32 | low;
}

Lanes ballot(Lanes condition) {
  Builder &b = condition.builder();
  Lanes everyLane = Lanes::integer(b, -1, b.getI32Type());
  return {b, NVVM::VoteSyncOp::create(b, b.getI32Type(), everyLane, condition,
                                      NVVM::VoteSyncKind::ballot)};
}

} // namespace dtc::codegen::cuda
