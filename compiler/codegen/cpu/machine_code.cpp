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
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/ThreadPool.h"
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

/// In a context of its own, so that another thread can compile it.
struct LlvmCode {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
};

/// Null if it fails.
std::shared_ptr<LlvmCode> lower(ModuleOp module, const Processor &processor, KeptCode &kept) {
  if (failed(verify(module)) || failed(applyPatternsGreedily(module, {})))
    return nullptr;
  kept.keep(module);
  if (failed(approximateFunctions(module, processor)) || failed(lowerToLlvmDialect(module)))
    return nullptr;
  auto code = std::make_shared<LlvmCode>();
  code->module = translateModuleToLLVMIR(module, code->context, "kernels");
  return code->module ? code : nullptr;
}

/// Leaves `object` empty if it fails.
void compile(llvm::Module &module, const Processor &processor, ObjectFile &object) {
  std::unique_ptr<llvm::TargetMachine> machine = processor.createMachine();
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (!optimizeAndEmit(module, *machine, kPasses, llvm::CodeGenFileType::ObjectFile, object))
    object.clear();
}

} // namespace

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect, math::MathDialect,
                  scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
}

std::vector<uint8_t> buildSharedObject(MLIRContext &context, ArrayRef<kernel::LoopsOp> kernels,
                                       const Processor &processor, KeptCode &kept) {
  registerBuiltinDialectTranslation(context);
  registerLLVMDialectTranslation(context);

  const ArrayRef<ModuleOp> given = kept.getGiven();
  const size_t count =
      !given.empty() ? given.size()
                     : std::max<size_t>(llvm::divideCeil(kernels.size(), kKernelsPerObject), 1);
  std::vector<ObjectFile> objects(count);
  // Most of the time is LLVM's. The MLIR context need not allow threads.
  llvm::DefaultThreadPool threads;
  for (size_t batch = 0; batch < count; ++batch) {
    OwningOpRef<ModuleOp> module = given.empty() ? ModuleOp::create(UnknownLoc::get(&context))
                                                 : ModuleOp(given[batch]).clone();
    for (size_t i = batch; given.empty() && i < kernels.size(); i += count)
      vectorize(kernels[i], processor, *module);
    if (std::shared_ptr<LlvmCode> code = lower(*module, processor, kept))
      threads.async([&, code, batch] { compile(*code->module, processor, objects[batch]); });
  }
  threads.wait();
  if (llvm::any_of(objects, [](const ObjectFile &object) { return object.empty(); }))
    throw std::logic_error("the generated kernels do not compile");
  return link(objects);
}

} // namespace dtc::codegen::cpu
