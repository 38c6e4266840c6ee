#include "test/unit/kernel/gpu_machine.h"

#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/kernels.h"
#include "test/unit/support/scratch.h"

#include "llvm/Support/Program.h"

namespace dtc::test {

using namespace cuda;

namespace {

void assemble(const fb::TargetT &target, const char *ptxas) {
  Scratch folder;
  std::string path =
      folder.write("kernels.ptx", std::string(target.code.begin(), target.code.end()));
  if (llvm::sys::ExecuteAndWait(
          ptxas, {ptxas, "-arch", target.architecture, "-O0", "-o", path + ".cubin", path}) != 0)
    throw std::runtime_error("ptxas refuses the kernels");
}

} // namespace

struct GpuMachine::Parts {
  explicit Parts(const fb::PlanT &plan)
      : gpu(plan, "the plan", ranks), kernels(plan, "the plan", gpu, ranks, streams) {}

  SoloGroup ranks;
  Gpu gpu;
  Streams streams{[](Stopwatch &) {}};
  CUstream stream = streams.compute();
  Kernels kernels;
};

GpuMachine::GpuMachine(const fb::PlanT &plan) : parts(std::make_unique<Parts>(plan)) {
  if (const char *ptxas = std::getenv("DTC_TEST_PTXAS"))
    assemble(*plan.target, ptxas);
}

GpuMachine::~GpuMachine() = default;

void GpuMachine::launch(int kernel, std::span<const Call> calls) {
  struct Copy {
    explicit Copy(size_t bytes)
        : bytes(bytes), address(driver().cuMemAlloc, driver().cuMemFree, bytes) {}
    size_t bytes;
    Owned<CUdeviceptr> address;
  };
  std::map<char *, Copy> copies;
  fb::LaunchT launch;
  launch.kernel = kernel;
  for (const Call &call : calls) {
    auto &planned = *launch.invocations.emplace_back(std::make_unique<fb::InvocationT>());
    planned.extent = call.extent;
    for (std::span<char> buffer : call.buffers) {
      const Copy &copy = copies.try_emplace(buffer.data(), buffer.size()).first->second;
      planned.buffers.emplace_back(copy.address - addressOf(parts->gpu.arena()), copy.bytes,
                                   /*slot=*/0);
    }
  }

  for (const auto &[host, copy] : copies)
    driver().cuMemcpyHtoDAsync(copy.address, host, copy.bytes, parts->stream);
  parts->kernels.prepare(launch, fb::Stream::Compute);
  parts->kernels.run(launch, parts->stream);
  // A copy to memory that is not pinned returns only when it is done.
  for (const auto &[host, copy] : copies)
    driver().cuMemcpyDtoHAsync(host, copy.address, copy.bytes, parts->stream);
}

} // namespace dtc::test
