// x86-64 processors. The runtime's own kernels do products, convolutions and attention, and LAPACK
// does decompositions.
#include "compiler/target/descriptions.h"
#include "dialects/plan/plan.h"
#include "formats/plan/decomposition_scratch.h"
#include "formats/plan/launch_cost.h"
#include "support/error.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir;

namespace dtc {
namespace {

/// The extensions that kernels gain from. Leaving out the others lets a plan run on more machines.
constexpr std::array kUsefulFeatures = {"sse3",    "ssse3",    "sse4.1",   "sse4.2",  "avx",
                                        "avx2",    "fma",      "f16c",     "bmi",     "bmi2",
                                        "avx512f", "avx512vl", "avx512bw", "avx512dq"};

llvm::StringMap<bool> featuresOf(StringRef processor) {
  if (llvm::X86::parseArchX86(processor, /*Only64Bit=*/true) == llvm::X86::CK_None)
    throw InputError(
        "target 'cpu:{}' names no x86-64 processor; try 'cpu:x86-64-v3' or 'cpu:znver4'",
        processor.str());
  SmallVector<StringRef> listed;
  llvm::X86::getFeaturesForCPU(processor, listed);
  llvm::StringMap<bool> features;
  for (StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return features;
}

std::vector<std::string> usefulOf(const llvm::StringMap<bool> &available) {
  std::vector<std::string> features;
  for (const char *feature : kUsefulFeatures)
    if (available.lookup(feature))
      features.emplace_back(feature);
  return features;
}

/// Each thread that works on a call needs scratch memory of its own.
int64_t scratchOfAllThreads(int64_t batch, int64_t size) {
  constexpr int64_t kMostThreads = 8;
  return std::min(batch, kMostThreads) * lapackScratchBytes(size);
}

} // namespace

Target describeCpu(std::optional<StringRef> processor) {
  return {.architecture = (processor ? *processor : llvm::sys::getHostCPUName()).str(),
          .features =
              usefulOf(processor ? featuresOf(*processor) : llvm::sys::getHostCPUFeatures()),
          .launchBytes = kCpuLaunch.bytes(),
          .convolutions = Target::Library::Builtin,
          .attention = {.library = Target::Library::Builtin},
          .decompositionScratchBytes = scratchOfAllThreads,
          // A thread that sums columns of this height stays within a few pages.
          .loops = {.busyRows = 16, .columnPartHeight = 64},
          .logitsChunk = {.rows = 256, .elements = 1 << 21},
          .memory = {.alignment = plan::PlanDialect::kAlignment, .isHost = true}};
}

} // namespace dtc
