#include "runtime/device/cpu/host.h"

#include "runtime/comm/group.h"

#include <algorithm>
#include <array>
#include <cpuid.h>
#include <fstream>
#include <map>
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

namespace dtc::cpu {
namespace {

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };
/// The bits of XCR0 that say that the system saves the registers which a feature uses.
enum SavedState : uint8_t { kNone = 0, kAvx = 0x06, kAvx512 = 0xE6 };

struct FeatureBit {
  unsigned leaf;
  unsigned subleaf;
  Register reg;
  int bit;
  SavedState state;
};

/// The extensions that a code generator uses unasked. The others, such as AES, need intrinsics.
const std::map<std::string_view, FeatureBit> &knownFeatures() {
  constexpr unsigned kExtended = 0x80000001;
  static const std::map<std::string_view, FeatureBit> kFeatures = {
      {"sse3", {1, 0, kEcx, 0, kNone}},
      {"ssse3", {1, 0, kEcx, 9, kNone}},
      {"fma", {1, 0, kEcx, 12, kAvx}},
      {"sse4.1", {1, 0, kEcx, 19, kNone}},
      {"sse4.2", {1, 0, kEcx, 20, kNone}},
      {"movbe", {1, 0, kEcx, 22, kNone}},
      {"popcnt", {1, 0, kEcx, 23, kNone}},
      {"avx", {1, 0, kEcx, 28, kAvx}},
      {"f16c", {1, 0, kEcx, 29, kAvx}},
      {"bmi", {7, 0, kEbx, 3, kNone}},
      {"avx2", {7, 0, kEbx, 5, kAvx}},
      {"bmi2", {7, 0, kEbx, 8, kNone}},
      {"avx512f", {7, 0, kEbx, 16, kAvx512}},
      {"avx512dq", {7, 0, kEbx, 17, kAvx512}},
      {"avx512ifma", {7, 0, kEbx, 21, kAvx512}},
      {"avx512cd", {7, 0, kEbx, 28, kAvx512}},
      {"avx512bw", {7, 0, kEbx, 30, kAvx512}},
      {"avx512vl", {7, 0, kEbx, 31, kAvx512}},
      {"avx512vbmi", {7, 0, kEcx, 1, kAvx512}},
      {"avx512vbmi2", {7, 0, kEcx, 6, kAvx512}},
      {"gfni", {7, 0, kEcx, 8, kNone}},
      {"avx512vnni", {7, 0, kEcx, 11, kAvx512}},
      {"avx512bitalg", {7, 0, kEcx, 12, kAvx512}},
      {"avx512vpopcntdq", {7, 0, kEcx, 14, kAvx512}},
      {"avx512fp16", {7, 0, kEdx, 23, kAvx512}},
      {"avxvnni", {7, 1, kEax, 4, kAvx}},
      {"avx512bf16", {7, 1, kEax, 5, kAvx512}},
      {"avxifma", {7, 1, kEax, 23, kAvx}},
      {"avxneconvert", {7, 1, kEdx, 5, kAvx}},
      {"lzcnt", {kExtended, 0, kEcx, 5, kNone}},
      {"sse4a", {kExtended, 0, kEcx, 6, kNone}},
      {"xop", {kExtended, 0, kEcx, 11, kAvx}},
      {"fma4", {kExtended, 0, kEcx, 16, kAvx}},
      {"tbm", {kExtended, 0, kEcx, 21, kNone}},
  };
  return kFeatures;
}

/// Zeros for a leaf that the processor lacks.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf) {
  std::array<unsigned, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[kEax], &words[kEbx], &words[kEcx], &words[kEdx]);
  return words;
}

[[gnu::target("xsave")]] uint64_t savedState() {
  return (cpuid(1, 0)[kEcx] & bit_OSXSAVE) != 0 ? __builtin_ia32_xgetbv(0) : 0;
}

/// What follows the colon of a line in a file such as /proc/cpuinfo, or "".
std::string fieldOf(const char *path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(name))
      return line.substr(std::min(line.find_first_not_of(" \t", line.find(':') + 1), line.size()));
  return "";
}

int64_t hostMemoryBytes() {
  struct sysinfo facts{};
  sysinfo(&facts);
  const auto swap = static_cast<int64_t>(facts.totalswap * facts.mem_unit);
  auto memory = static_cast<int64_t>(facts.totalram * facts.mem_unit);
  if (int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    memory = std::min(memory, limit);
  return memory + swap;
}

int hostCores() {
  int64_t cores = get_nprocs();
  if (int64_t quota = 0, period = 0; std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)
    cores = std::min(cores, (quota + period - 1) / period);
  return static_cast<int>(cores);
}

} // namespace

std::vector<std::string> missingFeatures(const std::vector<std::string> &features) {
  std::vector<std::string> missing;
  for (std::string_view name : features) {
    if (name.starts_with('+'))
      name.remove_prefix(1);
    const auto known = knownFeatures().find(name);
    if (known == knownFeatures().end())
      continue;
    const FeatureBit &feature = known->second;
    if ((cpuid(feature.leaf, feature.subleaf)[feature.reg] >> feature.bit & 1) == 0 ||
        (savedState() & feature.state) != feature.state)
      missing.emplace_back(name);
  }
  return missing;
}

std::string processorName() { return fieldOf("/proc/cpuinfo", "model name"); }

// Unlike getrusage, this forgets the program that ran in the process before an exec.
int64_t peakResidentBytes() {
  return std::strtoll(fieldOf("/proc/self/status", "VmHWM").c_str(), nullptr, 10) * 1024;
}

HostShare HostShare::among(Group &ranks) {
  auto countAlike = [&](const std::string &own) {
    return static_cast<int>(std::ranges::count(ranks.gather(own), own));
  };
  utsname system{};
  uname(&system);
  const std::string host = system.nodename;
  cpu_set_t allowed{};
  const int bound =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  const int onHost = countAlike(host);
  const int onSameCores =
      countAlike(host + std::string(reinterpret_cast<const char *>(&allowed), sizeof allowed));
  return {std::min(hostCores() / onHost, bound / onSameCores), hostMemoryBytes() / onHost};
}

} // namespace dtc::cpu
