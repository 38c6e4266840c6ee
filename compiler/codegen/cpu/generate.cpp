#include "compiler/codegen/common/generator.h"
#include "compiler/codegen/cpu/machine_code.h"
#include "compiler/codegen/cpu/tiling.h"
#include "support/error.h"

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

void generate(ModuleOp module, const Target &target, const GeneratedKernels &kernels,
              KeptCode &kept, fb::TargetT &result) {
  const Processor processor{target.architecture, target.features};
  for (auto [loops, entry] : kernels) {
    if (!loops.getOps<kernel::StoreSumOp>().empty())
      throw InputError("@{} was fused for a GPU: the CPU has no kernel.store_sum",
                       loops.getSymName().str());
    entry->symbol = symbolOf(loops);
    entry->grain = Tiling(loops, processor).grain;
  }
  result.features = processor.features;
  result.code =
      buildSharedObject(*module.getContext(), llvm::to_vector(kernels.keys()), processor, kept);
}

} // namespace

Generator generator() {
  return {fb::TargetKind::Cpu, registerDialects, generate, /*givesText=*/false};
}

} // namespace dtc::codegen::cpu
