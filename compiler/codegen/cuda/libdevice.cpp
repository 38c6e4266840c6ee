#include "compiler/codegen/cuda/libdevice.h"

#include "compiler/codegen/common/library_call.h"
#include "support/error.h"

#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

namespace dtc::codegen::cuda {
namespace {

namespace fs = std::filesystem;

constexpr llvm::StringLiteral kPrefix = "__nv_";

/// A variable that is set is obeyed, so that a mistake in it does not go unseen.
fs::path findToolkit() {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *folder = std::getenv(variable); folder && *folder)
      return folder;
  std::error_code ignored;
  if (auto compiler = llvm::sys::findProgramByName("nvcc"))
    if (fs::path root = fs::canonical(*compiler, ignored).parent_path().parent_path();
        fs::exists(root / "nvvm", ignored))
      return root;
  return "/usr/local/cuda";
}

} // namespace

Lanes callLibdevice(llvm::StringRef name, llvm::ArrayRef<Lanes> operands) {
  return callLibrary((kPrefix + name).str(), operands);
}

void linkLibdevice(llvm::Module &module) {
  auto isFromLibdevice = [](llvm::Function &callee) {
    return callee.getName().starts_with(kPrefix);
  };
  if (llvm::none_of(module, isFromLibdevice))
    return;
  std::string path = findToolkit() / "nvvm/libdevice/libdevice.10.bc";
  auto fail = [&](const std::string &cause) {
    return InputError("{}: {}; compiling for CUDA needs this file of NVIDIA's toolkit, so set "
                      "CUDA_HOME to the toolkit's folder",
                      path, cause);
  };
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    throw fail(file.getError().message());
  auto library = llvm::getOwningLazyBitcodeModule(std::move(*file), module.getContext());
  if (!library)
    throw fail(llvm::toString(library.takeError()));
  (*library)->setTargetTriple(module.getTargetTriple());
  (*library)->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(*library), llvm::Linker::LinkOnlyNeeded))
    throw fail("it cannot be linked");

  for (llvm::Function &function : module) {
    if (function.isDeclaration() && isFromLibdevice(function))
      throw fail("it lacks " + function.getName().str());
    if (function.isDeclaration() || function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    function.setLinkage(llvm::GlobalValue::InternalLinkage);
    function.removeFnAttr(llvm::Attribute::NoInline);
    function.addFnAttr(llvm::Attribute::AlwaysInline);
  }
}

} // namespace dtc::codegen::cuda
