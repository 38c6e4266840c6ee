#include "compiler/codegen/common/generator.h"
#include "compiler/codegen/cuda/entry.h"
#include "compiler/codegen/cuda/ptx.h"
#include "compiler/codegen/cuda/threads.h"
#include "dialects/plan/plan.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

void generate(ModuleOp module, const Target &target, const GeneratedKernels &kernels,
              KeptCode &kept, fb::TargetT &result) {
  DenseMap<StringRef, int64_t> mostCalls;
  module.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<kernel::CallOp, plan::LaunchOp>([&](auto launch) {
      int64_t &most = mostCalls[launch.getKernel()];
      most = std::max(most, std::ssize(launch.getExtents()));
    });
  });

  // No command names the kernel of an activation, which its product launches.
  OwningOpRef<ModuleOp> entries = ModuleOp::create(UnknownLoc::get(module.getContext()));
  for (auto [loops, entry] : kernels)
    addEntry(loops, mostCalls.lookup_or(loops.getSymName(), 1), *entries, *entry);
  if (!kept.getGiven().empty())
    entries = ModuleOp(kept.getGiven().front()).clone();
  std::string ptx = compileToPtx(*entries, target, kept);
  result.code.assign(ptx.begin(), ptx.end());
}

} // namespace

Generator generator() {
  return {fb::TargetKind::Cuda, registerDialects, generate, /*givesText=*/true};
}

} // namespace dtc::codegen::cuda
