#include "runtime/device/cuda/gpu.h"

#include "runtime/device/cuda/cuda_device.h"
#include "support/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <set>
#include <sys/utsname.h>

namespace dtc::cuda {
namespace {

int capabilityOf(CUdevice device) {
  int major = 0, minor = 0;
  driver().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  driver().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return major * 10 + minor;
}

int countGpus(const std::string &path) {
  const CUresult status = driver().cuInit.unchecked(0);
  if (status == CUDA_ERROR_NO_DEVICE)
    return 0;
  if (status != CUDA_SUCCESS)
    throw RunError("{}: a CUDA plan needs NVIDIA's driver, which does not start: {}", path,
                   Driver::explain(status));
  int count = 0;
  driver().cuDeviceGetCount(&count);
  return count;
}

CUdevice gpuAt(int ordinal) {
  CUdevice device = 0;
  driver().cuDeviceGet(&device, ordinal);
  return device;
}

std::string nameOf(CUdevice device) {
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), name.size() - 1, device);
  return name.data();
}

/// Ranks take the GPUs that they see in turn, which also serves where the launcher shows each only
/// its own. Whether two have taken the same one is then told by its identity, not its number.
CUdevice chooseGpu(const std::string &path, Group &ranks) {
  const int visible = countGpus(path);
  utsname system{};
  uname(&system);
  const std::string host = system.nodename;
  const std::vector<std::string> hosts = ranks.gather(host);
  const auto localRank = std::count(hosts.begin(), hosts.begin() + ranks.rank(), host);

  CUdevice device = 0;
  std::string identity;
  if (visible > 0) {
    device = gpuAt(static_cast<int>(localRank % visible));
    CUuuid uuid{};
    driver().cuDeviceGetUuid(&uuid, device);
    identity.assign(uuid.bytes, sizeof uuid.bytes);
  }
  const std::vector<std::string> identities = ranks.gather(identity);
  std::set<std::string> taken;
  for (size_t rank = 0; rank < hosts.size(); ++rank)
    if (hosts[rank] == host && !identities[rank].empty())
      taken.insert(identities[rank]);

  if (const auto needed = std::ranges::count(hosts, host); std::ssize(taken) < needed) {
    const char *filter = std::getenv("CUDA_VISIBLE_DEVICES");
    throw RunError("{}: too few GPUs: the plan needs {} on {}, one for each rank, but finds {}{}",
                   path, needed, host, taken.size(),
                   filter ? fmt::format(" (CUDA_VISIBLE_DEVICES is '{}')", filter) : "");
  }
  return device;
}

void requireArchitecture(const std::string &architecture, const std::string &path,
                         CUdevice device) {
  int needed = 0;
  if (architecture.starts_with("sm_"))
    std::from_chars(architecture.data() + 3, architecture.data() + architecture.size(), needed);
  if (needed <= 0)
    throw InputError("{}: target: the plan is invalid: '{}' is no GPU's architecture", path,
                     architecture);
  constexpr int kOldestSupported = 80;
  if (const int own = capabilityOf(device); own < needed)
    throw InputError("{}: target: the plan is for a newer GPU, {}, but {} is sm_{}; {}", path,
                     architecture, nameOf(device), own,
                     own < kOldestSupported ? fmt::format("dtc needs sm_{}", kOldestSupported)
                                            : fmt::format("compile with --target cuda:sm_{}", own));
}

/// Opens the primary context, which is the one that NVIDIA's libraries use.
CUdevice enter(CUdevice device, const fb::PlanT &plan, const std::string &path) {
  requireArchitecture(plan.target->architecture, path, device);
  CUcontext context = nullptr;
  driver().cuDevicePrimaryCtxRetain(&context, device);
  driver().cuCtxSetCurrent(context);
  return device;
}

CUdeviceptr allocate(int64_t bytes, const std::string &path, const std::string &gpu) {
  CUdeviceptr address = 0;
  const CUresult status = driver().cuMemAlloc.unchecked(&address, std::max<int64_t>(bytes, 1));
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    size_t free = 0, total = 0;
    driver().cuMemGetInfo(&free, &total);
    throw RunError("{}: too little GPU memory: each rank needs {}, but {} has {} free of {}; lower "
                   "data.batch_size, or raise parallel.zero or memory.recompute",
                   path, formatBytes(bytes), gpu, formatBytes(free), formatBytes(total));
  }
  driver().cuMemAlloc.check(status);
  return address;
}

} // namespace

std::optional<std::string> findGpu() {
  try {
    return countGpus("") > 0 ? std::optional(nameOf(gpuAt(0))) : std::nullopt;
  } catch (const RunError &) {
    return std::nullopt;
  }
}

Gpu::Gpu(const fb::PlanT &plan, const std::string &path, Group &ranks)
    : device_(chooseGpu(path, ranks)), name_(nameOf(device_)),
      context_(enter(device_, plan, path), driver().cuDevicePrimaryCtxRelease),
      arena_(allocate(plan.arena_bytes, path, name_), driver().cuMemFree) {}

int Gpu::capability() const { return capabilityOf(device_); }

std::byte *Gpu::arena() const { return std::bit_cast<std::byte *>(arena_.get()); }

int64_t Gpu::usedBytes() const {
  size_t free = 0, total = 0;
  driver().cuMemGetInfo(&free, &total);
  return static_cast<int64_t>(total - free);
}

} // namespace dtc::cuda
