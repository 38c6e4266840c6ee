#include "compiler/codegen/cuda/ptx.h"

#include "compiler/codegen/common/llvm_passes.h"
#include "compiler/codegen/cuda/libdevice.h"
#include "compiler/codegen/cuda/threads.h"
#include "support/error.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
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

std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target) {
  [[maybe_unused]] static const bool isRegistered = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    throw RunError("LLVM cannot generate PTX: {}", error);
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.architecture, "+" + llvm::join(target.features, ",+"), llvm::TargetOptions(),
      std::nullopt));
}

} // namespace

std::string compileToPtx(ModuleOp module, const Target &target, KeptCode &kept) {
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  registerNVVMDialectTranslation(*module.getContext());
  require(succeeded(verify(module)) && succeeded(applyPatternsGreedily(module, {})));
  kept.keep(module);
  require(succeeded(lowerToNvvm(module)));

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context, "kernels");
  require(translated != nullptr);
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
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
