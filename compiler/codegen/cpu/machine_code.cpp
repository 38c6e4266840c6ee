#include "compiler/codegen/cpu/machine_code.h"

#include "compiler/codegen/common/llvm_passes.h"
#include "compiler/codegen/cpu/link.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Threading.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

/// Kernels are compiled in batches of this many, whatever the number of threads.
constexpr size_t kKernelsPerObject = 8;

/// Without the instruction, a fused multiply-add would be a call for each lane.
LogicalResult unfuse(math::FmaOp op, PatternRewriter &rewriter) {
  Value product = arith::MulFOp::create(rewriter, op.getLoc(), op.getA(), op.getB());
  rewriter.replaceOpWithNewOp<arith::AddFOp>(op, product, op.getC());
  return success();
}

LogicalResult approximateFunctions(ModuleOp module, const Processor &processor) {
  RewritePatternSet patterns(module.getContext());
  populateMathPolynomialApproximationPatterns(patterns,
                                              [](StringRef op) { return op != "math.rsqrt"; });
  if (!processor.has("fma"))
    patterns.add(unfuse);
  return applyPatternsGreedily(module, std::move(patterns));
}

LogicalResult lowerToLlvmDialect(ModuleOp module) {
  LLVMTypeConverter types(module.getContext());
  RewritePatternSet patterns(module.getContext());
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*module.getContext());
  target.addLegalOp<ModuleOp>();
  return applyFullConversion(module, target, std::move(patterns));
}

/// The loops are vectorised and hoisted already, so a little cleaning is all that pays.
constexpr StringLiteral kPasses =
    "function(early-cse,simplifycfg,instcombine<no-verify-fixpoint>,adce)";

LogicalResult compile(ModuleOp module, const Processor &processor, ObjectFile &object) {
  if (failed(approximateFunctions(module, processor)) || failed(lowerToLlvmDialect(module)))
    return failure();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context, "kernels");
  if (!translated)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = processor.createMachine();
  translated->setTargetTriple(machine->getTargetTriple());
  translated->setDataLayout(machine->createDataLayout());
  return success(
      optimizeAndEmit(*translated, *machine, kPasses, llvm::CodeGenFileType::ObjectFile, object));
}

} // namespace

std::vector<uint8_t> buildSharedObject(MLIRContext &context, ArrayRef<kernel::LoopsOp> kernels,
                                       const Processor &processor, raw_ostream *dump) {
  context.loadDialect<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect,
                      math::MathDialect, scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);

  size_t count = std::max<size_t>(llvm::divideCeil(kernels.size(), kKernelsPerObject), 1);
  std::vector<ObjectFile> objects(count);
  std::vector<std::string> texts(count);
  LogicalResult result = failableParallelForEachN(&context, 0, count, [&](size_t batch) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
    for (size_t i = batch; i < kernels.size(); i += count)
      vectorize(kernels[i], processor, *module);
    if (failed(verify(*module)) || failed(applyPatternsGreedily(*module, {})))
      return failure();
    if (dump)
      llvm::raw_string_ostream(texts[batch]) << *module << '\n';
    return compile(*module, processor, objects[batch]);
  });
  if (failed(result))
    throw std::logic_error("the generated kernels do not compile");
  if (dump)
    *dump << llvm::join(texts, "");
  return link(objects);
}

} // namespace dtc::codegen::cpu
