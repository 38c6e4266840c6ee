#include "report/cost/hardware.h"

#include "formats/plan/launch_cost.h"
#include "formats/plan/target_kind.h"
#include "support/error.h"

#include <algorithm>
#include <cctype>
#include <fmt/format.h>
#include <span>
#include <vector>

namespace dtc {
namespace {

constexpr Link kSharedMemory = {"shared memory", 8e9, 2e-6}, kDisk = {"disk", 2e9, 1e-4};
constexpr Link kPcie4 = {"PCIe 4", 32e9, 1e-5}, kPcie5 = {"PCIe 5", 64e9, 1e-5};
constexpr Link kNvlink3 = {"NVLink 3", 300e9, 3e-6}, kNvlink4 = {"NVLink 4", 450e9, 3e-6};
constexpr Link kNvlink5 = {"NVLink 5", 900e9, 3e-6};

using enum fb::TargetKind;

// clang-format off
constexpr DeviceModel kDevices[] = {
  // name     kind  default for f32    tf32     16 bits  memory  ranks
  {"cpu",     Cpu,  "",       90e9,    90e9,    90e9,    15e9,   64, kSharedMemory, kDisk, "ethernet-25"},
  {"a10",     Cuda, "sm_86",  31.2e12, 62.5e12, 125e12,  600e9,  8,  kPcie4,   kPcie4, "ethernet-100"},
  {"l40s",    Cuda, "sm_89",  91.6e12, 183e12,  362e12,  864e9,  8,  kPcie4,   kPcie4, "ethernet-100"},
  {"rtx4090", Cuda, "",       82.6e12, 82.6e12, 165e12,  1008e9, 4,  kPcie4,   kPcie4, "ethernet-10"},
  {"rtx5090", Cuda, "sm_120", 105e12,  105e12,  210e12,  1792e9, 4,  kPcie5,   kPcie5, "ethernet-10"},
  {"a100",    Cuda, "sm_80",  19.5e12, 156e12,  312e12,  2039e9, 8,  kNvlink3, kPcie4, "infiniband-200"},
  {"h100",    Cuda, "sm_90",  67e12,   495e12,  989e12,  3350e9, 8,  kNvlink4, kPcie5, "infiniband-400"},
  {"b200",    Cuda, "sm_100", 75e12,   1100e12, 2250e12, 7700e9, 8,  kNvlink5, kPcie5, "infiniband-400"},
};
// clang-format on

constexpr Link kNetworks[] = {{"ethernet-10", 1.25e9, 5e-5},
                              {"ethernet-25", 3.125e9, 3e-5},
                              {"ethernet-100", 12.5e9, 2e-5},
                              {"infiniband-200", 25e9, 5e-6},
                              {"infiniband-400", 50e9, 5e-6}};

template <typename Model>
const Model &named(std::span<const Model> models, std::string_view name, std::string_view flag) {
  std::vector<std::string_view> names;
  for (const Model &model : models) {
    if (model.name == name)
      return model;
    names.push_back(model.name);
  }
  throw InputError("{}: '{}' is none of {}", flag, name, fmt::join(names, ", "));
}

std::string_view usualDevice(fb::TargetKind kind, std::string_view architecture) {
  if (kind == Cpu)
    return "cpu";
  const auto *found = std::ranges::find(kDevices, architecture, &DeviceModel::architecture);
  // A target that names no architecture is for sm_80.
  return !architecture.empty() && found != std::end(kDevices) ? found->name : "a100";
}

} // namespace

double DeviceModel::launch() const { return (kind == Cpu ? kCpuLaunch : kCudaLaunch).seconds; }

std::optional<std::string> deviceSoldAs(std::string_view product) {
  std::string words = " ";
  for (const unsigned char c : product)
    words += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : ' ';
  words += ' ';
  if (const size_t at = words.find(" rtx "); at != std::string::npos)
    words.erase(at + 4, 1);
  for (const DeviceModel &model : kDevices)
    if (model.kind != Cpu && words.find(fmt::format(" {} ", model.name)) != std::string::npos)
      return std::string(model.name);
  return std::nullopt;
}

Hardware Hardware::choose(fb::TargetKind kind, std::string_view architecture,
                          const HardwareNames &names) {
  const auto &[device, network] = names;
  const auto &model =
      named<DeviceModel>(kDevices, device ? *device : usualDevice(kind, architecture), "--device");
  if (model.kind != kind)
    throw InputError("--device: '{}' cannot run a plan for the target {}", model.name,
                     nameOf(kind));
  return {model, named<Link>(kNetworks, network ? *network : model.usualNetwork, "--network")};
}

} // namespace dtc
