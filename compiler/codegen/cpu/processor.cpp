#include "compiler/codegen/cpu/processor.h"

#include "support/error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include "llvm-c/Target.h"

namespace dtc::codegen::cpu {
namespace {

/// The extensions that kernels gain from. Leaving out the others lets a plan run on more machines.
constexpr std::array kUsefulFeatures = {"sse3",    "ssse3",    "sse4.1",   "sse4.2",  "avx",
                                        "avx2",    "fma",      "f16c",     "bmi",     "bmi2",
                                        "avx512f", "avx512vl", "avx512bw", "avx512dq"};

llvm::StringMap<bool> featuresOf(llvm::StringRef name) {
  llvm::SmallVector<llvm::StringRef> listed;
  llvm::X86::getFeaturesForCPU(name, listed);
  llvm::StringMap<bool> features;
  for (llvm::StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return features;
}

} // namespace

Processor Processor::named(llvm::StringRef target) {
  llvm::StringRef name = target;
  bool isHost = target == "cpu";
  if (isHost)
    name = llvm::sys::getHostCPUName();
  else if (!name.consume_front("cpu:"))
    throw InputError("unknown target '{}'; expected 'cpu' or the like of 'cpu:x86-64-v3'",
                     target.str());
  else if (llvm::X86::parseArchX86(name, /*Only64Bit=*/true) == llvm::X86::CK_None)
    throw InputError("target '{}' names no x86-64 processor; try 'cpu:x86-64-v3' or 'cpu:znver4'",
                     target.str());

  llvm::StringMap<bool> available = isHost ? llvm::sys::getHostCPUFeatures() : featuresOf(name);
  Processor processor{name.str()};
  for (const char *feature : kUsefulFeatures)
    if (available.lookup(feature))
      processor.features.emplace_back(feature);
  return processor;
}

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
