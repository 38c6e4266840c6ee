// cudnn-check ARCHITECTURE PLAN...
//
// Has the real cuDNN build every graph of the plans, through the runtime's own code, for a GPU that
// is only described to it. That shows whether it accepts them within the planned workspace, and
// which kernels it chooses. Nothing runs, so it shows neither results nor speed.
#include "formats/plan/inlined_program.h"
#include "formats/plan/plan_file.h"
#include "runtime/device/cuda/attention.h"
#include "runtime/device/cuda/convolution.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

using namespace dtc;

namespace {

struct Gpu {
  int capability, multiprocessors, sharedBytes, cacheMegabytes;
};

/// An A100, an H100 and a B200, from their specifications.
const std::map<std::string, Gpu> kGpus = {{"sm_80", {80, 108, 166912, 40}},
                                          {"sm_90", {90, 132, 232448, 50}},
                                          {"sm_100", {100, 148, 232448, 126}}};

std::string propertiesOf(const Gpu &gpu) {
  return nlohmann::json{{"deviceVer", 10 * gpu.capability},
                        {"multiProcessorCount", gpu.multiprocessors},
                        {"maxSharedMemoryPerBlockOptin", gpu.sharedBytes},
                        {"l2CacheSize", gpu.cacheMegabytes << 20},
                        {"warpSize", 32},
                        {"maxSharedMemoryPerBlock", 49152},
                        {"reservedSharedMemoryPerBlock", 1024},
                        {"maxRegistersPerSM", 65536},
                        {"regsPerBlock", 65536},
                        {"maxCtasPerSM", 32},
                        {"maxThreadsPerBlock", 1024},
                        {"maxThreadsPerSM", 2048},
                        {"maxBlockSize", {1024, 1024, 64}},
                        {"maxGridSize", {2147483647, 65535, 65535}},
                        {"totalGlobalMem", int64_t{80} << 30},
                        {"smClockRateKHz", 1980000},
                        {"memClockRateKHz", 2619000},
                        {"supportCoopLaunch", 1},
                        {"pciDeviceId", 0},
                        {"isTccDriver", 0},
                        {"cudaDeviceId", 0},
                        {"driverVer", 13000},
                        {"deviceName", "NVIDIA"}}
      .dump();
}

class Checker {
public:
  explicit Checker(const Gpu &gpu)
      : device_{.capability = gpu.capability, .properties = propertiesOf(gpu)} {}

  void check(const std::string &path) {
    const fb::PlanT plan = readPlan(path);
    device_.isDeterministic = plan.deterministic;
    for (const auto &program : plan.programs)
      InlinedProgram(plan, *program).forEachPlacement([&](const fb::CommandT &command) {
        if (const auto *launch = command.action.AsLaunch())
          check(plan, path, *launch);
      });
  }

  int accepted = 0, refused = 0;

private:
  void check(const fb::PlanT &plan, const std::string &path, const fb::LaunchT &launch) {
    const fb::KernelT &kernel = *plan.kernels[launch.kernel];
    const auto *attention = kernel.body.AsAttention();
    const auto *convolution = kernel.body.AsConvolution();
    if ((attention == nullptr && convolution == nullptr) || !isNew(plan, launch))
      return;
    fmt::print("{}: {}\n", path, kernel.name);
    const cuda::Memory memory = {
        .workspaceBytes = plan.workspace ? static_cast<size_t>(plan.workspace->bytes()) : 0};
    try {
      if (attention != nullptr) {
        cuda::makeAttentionKernel(device_, *attention, memory)->prepare(launch);
      } else {
        const auto prepared = cuda::makeConvolutionKernel(device_, *convolution, memory);
        prepared->prepare(launch);
        if (prepared->missesTensorCores())
          throw RunError("it has only kernels without tensor cores");
      }
      ++accepted;
    } catch (const RunError &error) {
      fmt::print("  refused: {}\n", error.what());
      ++refused;
    }
  }

  /// Plans share many graphs, and each takes about a second to compile.
  bool isNew(const fb::PlanT &plan, const fb::LaunchT &launch) {
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(plan.kernels[launch.kernel]->body.Pack(builder));
    const std::string_view body(reinterpret_cast<const char *>(builder.GetBufferPointer()),
                                builder.GetSize());
    return seen_
        .emplace(body, plan.deterministic, plan.workspace ? plan.workspace->bytes() : 0,
                 launch.invocations.front()->buffers.back().bytes())
        .second;
  }

  cuda::CudnnDevice device_;
  std::set<std::tuple<std::string, bool, int64_t, int64_t>> seen_;
};

} // namespace

int main(int count, char **arguments) try {
  if (count < 3 || !kGpus.contains(arguments[1]))
    throw InputError("usage: cudnn-check sm_80|sm_90|sm_100 PLAN...");
  Checker checker(kGpus.at(arguments[1]));
  for (int i = 2; i < count; ++i)
    checker.check(arguments[i]);
  fmt::print("{} accepted, {} refused\n", checker.accepted, checker.refused);
  return checker.refused > 0 ? 1 : 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
