// NVIDIA's GPUs. cuBLASLt does products, cuDNN convolutions and attention, and cuSOLVER
// decompositions.
#include "compiler/target/descriptions.h"
#include "dialects/kernel/kernel.h"
#include "formats/plan/decomposition_scratch.h"
#include "formats/plan/launch_cost.h"
#include "support/error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace dtc {
namespace {

/// Each with the first version of PTX that knows it, but at least 8.1, which allows large
/// parameters. The driver compiles the code for one of them on any newer GPU too.
constexpr std::pair<StringLiteral, int> kArchitectures[] = {
    {"sm_80", 81},  {"sm_86", 81},  {"sm_87", 81},  {"sm_89", 81},  {"sm_90", 81},
    {"sm_100", 86}, {"sm_103", 88}, {"sm_110", 90}, {"sm_120", 87}, {"sm_121", 88}};

/// cuSOLVER takes the matrices of a call one after another.
int64_t scratchOfOneMatrix(int64_t /*batch*/, int64_t size) { return cusolverScratchBytes(size); }

int64_t workspaceBytes(ModuleOp module, int64_t tensorBytes) {
  // This is what NVIDIA recommends for cuBLASLt on Hopper and later.
  constexpr int64_t kUsualBytes = 32 << 20;
  // A product can do with less, and has no use for more than the tensors that it works on.
  int64_t bytes = std::min(kUsualBytes, tensorBytes);
  for (auto convolution : module.getOps<kernel::ConvolutionOp>())
    bytes = std::max(bytes, kUsualBytes + convolution.getWorkspace());
  return bytes;
}

} // namespace

Target describeCuda(std::optional<StringRef> architecture) {
  const StringRef name = architecture.value_or(kArchitectures[0].first);
  const auto *found = llvm::find_if(kArchitectures, [&](auto row) { return row.first == name; });
  if (found == std::end(kArchitectures))
    throw InputError("target 'cuda:{}' names no supported GPU; after 'cuda:' comes one of {}",
                     name.str(), llvm::join(llvm::make_first_range(kArchitectures), ", "));
  // The major version of the compute capability is 9 for sm_90, and 10 for sm_103.
  const int major = std::stoi(name.rsplit('_').second.str()) / 10;
  return {.architecture = name.str(),
          .features = {fmt::format("ptx{}", found->second)},
          .launchBytes = kCudaLaunch.bytes(),
          .products = {.hasTensorCores = true,
                       .takesHalfBias = true,
                       .takesActivation = true,
                       .tinyFlops = 1 << 20},
          .convolutions = Target::Library::Cudnn,
          .attention = {.library = Target::Library::Cudnn,
                        .widestHead = major == 9 ? 256 : 128,
                        .hasSlowMaskedGradient = major == 10},
          .decompositionScratchBytes = scratchOfOneMatrix,
          // A row takes one block, and a large GPU runs about 512 blocks at once.
          .loops = {.busyRows = 512,
                    .columnPartHeight = 32,
                    .busyResults = 1 << 16,
                    .tallestSecondStage = 1 << 10,
                    .splitsScatters = true,
                    .mergesNeighbours = true},
          .logitsChunk = {.rows = 2048, .elements = 1 << 25},
          // The libraries expect the alignment that CUDA's own allocator gives.
          .memory = {.alignment = 256, .workspaceBytes = workspaceBytes, .isHost = false},
          .readsConditionsEarly = true};
}

} // namespace dtc
