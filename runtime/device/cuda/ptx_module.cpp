#include "runtime/device/cuda/ptx_module.h"

#include <array>
#include <bit>
#include <sstream>

namespace dtc::cuda {
namespace {

/// The words of a text, on one line.
std::string oneLine(const std::string &text) {
  std::istringstream words(text);
  std::string line;
  for (std::string word; words >> word;)
    line += (line.empty() ? "" : " ") + word;
  return line;
}

std::string versionOf(const std::string &ptx) {
  constexpr std::string_view kDirective = ".version";
  std::string version;
  if (const size_t at = ptx.find(kDirective); at != std::string::npos)
    std::istringstream(ptx.substr(at + kDirective.size(), 16)) >> version;
  return version;
}

CUmodule load(const std::string &ptx, const std::string &path) {
  std::array<char, 8192> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // A number stands in the place of its pointer.
  std::array<void *, 2> values = {log.data(), std::bit_cast<void *>(log.size() - 1)};
  CUmodule module = nullptr;
  const CUresult status = driver().cuModuleLoadDataEx.unchecked(
      &module, ptx.c_str(), options.size(), options.data(), values.data());
  if (status == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
    throw RunError("{}: NVIDIA's driver is too old: it supports CUDA {}, which cannot read the "
                   "plan's PTX {}; update the driver",
                   path, formatVersion(driverVersion()), versionOf(ptx));
  if (status != CUDA_SUCCESS)
    throw RunError("{}: NVIDIA's driver cannot compile the plan's PTX: {}{}{}", path,
                   Driver::explain(status), log[0] == '\0' ? "" : ": ", oneLine(log.data()));
  return module;
}

/// Launches an entry with the table of invocations that plan.fbs describes.
class GeneratedKernel final : public Kernel {
public:
  GeneratedKernel(CUfunction function, const fb::GeneratedT &generated, const Memory &memory)
      : function_(function), generated_(generated), arena_(memory.arena) {}

  void prepare(const fb::LaunchT &launch) override {
    for (const auto &invocation : launch.invocations)
      narrow(blocksOf(*invocation));
  }

  void run(const fb::LaunchT &launch, CUstream stream) override {
    const size_t rowLength = 2 + generated_.buffers;
    const size_t tableLength = rowLength * generated_.max_invocations;
    std::vector<int64_t> table;
    int64_t blocks = 0;
    auto flush = [&] {
      while (table.size() < tableLength)
        table.push_back(table.size() % rowLength == 0 ? std::numeric_limits<int64_t>::max() : 0);
      void *parameter = table.data();
      driver().cuLaunchKernel(function_, blocks, 1, 1, generated_.threads, 1, 1,
                              /*sharedMemBytes=*/0, stream, &parameter, /*extra=*/nullptr);
      table.clear();
      blocks = 0;
    };

    for (const auto &invocation : launch.invocations) {
      const int64_t own = blocksOf(*invocation);
      if (own == 0)
        continue;
      if (table.size() == tableLength || blocks + own > std::numeric_limits<int32_t>::max())
        flush();
      table.insert(table.end(), {blocks, invocation->extent});
      for (const fb::Buffer &buffer : invocation->buffers)
        table.push_back(static_cast<int64_t>(addressOf(arena_ + buffer.offset())));
      blocks += own;
    }
    if (blocks > 0)
      flush();
  }

private:
  int64_t blocksOf(const fb::InvocationT &invocation) const {
    if (generated_.blocks > 0)
      return generated_.blocks;
    return invocation.extent / generated_.grain +
           (invocation.extent % generated_.grain == 0 ? 0 : 1);
  }

  CUfunction function_;
  const fb::GeneratedT &generated_;
  std::byte *arena_;
};

} // namespace

PtxModule::PtxModule(const std::vector<uint8_t> &ptx, const std::string &path)
    : module_(load({ptx.begin(), ptx.end()}, path), driver().cuModuleUnload) {}

std::unique_ptr<Kernel> PtxModule::kernel(const fb::GeneratedT &generated,
                                          const Memory &memory) const {
  CUfunction function = nullptr;
  driver().cuModuleGetFunction(&function, module_, generated.symbol.c_str());
  return std::make_unique<GeneratedKernel>(function, generated, memory);
}

} // namespace dtc::cuda
