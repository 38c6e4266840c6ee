#pragma once

#include "runtime/comm/group.h"
#include "runtime/device/device.h"

#include <optional>

namespace dtc::cpu {

/// A device that finishes each segment before its call returns. Within one, collectives, swap-ins
/// and swap-outs run beside the kernels, on their streams' threads. It commits the whole arena at
/// once. Every rank must call this. Messages call the plan `path`.
std::unique_ptr<Device> openDevice(const fb::PlanT &plan, const std::string &path, Group &ranks,
                                   std::optional<int> threads, const std::string &offloadFolder);

} // namespace dtc::cpu
