#include "compiler/codegen/cpu/processor.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

#include "llvm-c/Target.h"

namespace dtc::codegen::cpu {

bool Processor::has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }

std::unique_ptr<llvm::TargetMachine> Processor::createMachine() const {
  static const llvm::Triple kTriple("x86_64-unknown-linux-gnu");
  static const llvm::Target *const kTarget = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    std::string unused;
    return llvm::TargetRegistry::lookupTarget(kTriple, unused);
  }();
  auto enabled = llvm::map_range(features, [](const std::string &name) { return "+" + name; });
  return std::unique_ptr<llvm::TargetMachine>(kTarget->createTargetMachine(
      kTriple, "x86-64", llvm::join(llvm::to_vector(enabled), ","), {}, llvm::Reloc::PIC_));
}

} // namespace dtc::codegen::cpu
