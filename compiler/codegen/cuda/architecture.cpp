#include "compiler/codegen/cuda/architecture.h"

#include "support/error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

namespace dtc::codegen::cuda {
namespace {

/// With the first version of PTX that knows each, but at least 8.1, which allows large parameters.
constexpr std::pair<llvm::StringLiteral, int> kArchitectures[] = {
    {"sm_80", 81},  {"sm_86", 81},  {"sm_87", 81},  {"sm_89", 81},  {"sm_90", 81},
    {"sm_100", 86}, {"sm_103", 88}, {"sm_110", 90}, {"sm_120", 87}, {"sm_121", 88}};

} // namespace

Architecture Architecture::named(llvm::StringRef target) {
  for (auto [name, ptx] : kArchitectures)
    if (target == "cuda" || target == "cuda:" + name.str())
      return {name.str(), ptx};
  throw InputError("target '{}' names no supported GPU; after 'cuda:' comes one of {}",
                   target.str(), llvm::join(llvm::make_first_range(kArchitectures), ", "));
}

std::unique_ptr<llvm::TargetMachine> Architecture::createMachine() const {
  [[maybe_unused]] static const bool isRegistered = [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    return true;
  }();
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target)
    throw RunError("LLVM cannot generate PTX: {}", error);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, name, fmt::format("+ptx{}", ptx), llvm::TargetOptions(), std::nullopt));
}

} // namespace dtc::codegen::cuda
