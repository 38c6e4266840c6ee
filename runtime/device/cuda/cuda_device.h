#pragma once

#include "runtime/comm/group.h"
#include "runtime/device/device.h"

#include <optional>

namespace dtc::cuda {

/// This rank's GPU. Every rank must call this. Whatever would keep the plan from running there is
/// an error now, whose message calls the plan `path`.
std::unique_ptr<Device> openDevice(const fb::PlanT &plan, const std::string &path, Group &ranks);

/// The name of a GPU that this process could use, if there is one.
std::optional<std::string> findGpu();

struct LoadedLibrary {
  std::string name;
  std::string version;
  std::string path;
};

/// After openDevice: the driver, and those of NVIDIA's libraries that this process has loaded.
std::vector<LoadedLibrary> loadedLibraries();

} // namespace dtc::cuda
