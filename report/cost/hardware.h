// The devices and links that estimates assume.
#pragma once

#include "formats/plan/plan_generated.h"

#include <optional>
#include <string>
#include <string_view>

namespace dtc {

/// For each rank, in each direction.
struct Link {
  std::string_view name;
  double bytesPerSecond;
  /// In seconds, for each hop.
  double latency;
};

/// What one rank has. Rates are the makers' peaks, without sparsity.
struct DeviceModel {
  std::string_view name;
  fb::TargetKind kind;
  /// The architecture for which it is assumed by default, if any.
  std::string_view architecture;
  /// In operations per second.
  double f32, tf32, half;
  double memoryBytesPerSecond;
  int ranksPerHost;
  /// To the other ranks of the host, and to offload memory.
  Link local, offload;
  std::string_view usualNetwork;

  /// In seconds, for each kernel.
  double launch() const;
};

/// What is not named is what is usual for the target.
struct HardwareNames {
  std::optional<std::string> device, network;
};

/// The name of the model for a GPU that its driver calls, say, "NVIDIA A100-SXM4-80GB".
std::optional<std::string> deviceSoldAs(std::string_view product);

struct Hardware {
  /// Throws an InputError for an unknown name.
  static Hardware choose(fb::TargetKind kind, std::string_view architecture,
                         const HardwareNames &names = {});

  DeviceModel device;
  Link network;
};

} // namespace dtc
