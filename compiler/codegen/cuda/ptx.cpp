#include "compiler/codegen/cuda/ptx.h"

#include "compiler/codegen/common/llvm_passes.h"
#include "compiler/codegen/cuda/libdevice.h"
#include "compiler/codegen/cuda/threads.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

/// The loops are unrolled already, and the driver optimises again.
constexpr StringLiteral kPasses =
    "nvvm-reflect,always-inline,globaldce,"
    "function(nvvm-intr-range,sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,"
    "adce,simplifycfg)";

void require(bool holds) {
  if (!holds)
    throw std::logic_error("the generated kernels do not compile to PTX");
}

} // namespace

std::string compileToPtx(ModuleOp module, const Architecture &architecture, KeptCode &kept) {
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  registerNVVMDialectTranslation(*module.getContext());
  require(succeeded(verify(module)) && succeeded(applyPatternsGreedily(module, {})));
  kept.keep(module);
  require(succeeded(lowerToNvvm(module)));

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context, "kernels");
  require(translated != nullptr);
  std::unique_ptr<llvm::TargetMachine> machine = architecture.createMachine();
  translated->setTargetTriple(machine->getTargetTriple());
  translated->setDataLayout(machine->createDataLayout());
  linkLibdevice(*translated);

  SmallString<0> text;
  require(
      optimizeAndEmit(*translated, *machine, kPasses, llvm::CodeGenFileType::AssemblyFile, text));
  require(!text.str().contains(".func"));
  return std::string(text);
}

} // namespace dtc::codegen::cuda
