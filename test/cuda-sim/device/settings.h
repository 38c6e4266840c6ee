#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudasim {

/// The simulated machine. README.md lists the environment variable of each field.
struct Settings {
  static Settings fromEnvironment();

  /// The machine's number for each device that the process can see.
  std::vector<int> visibleDevices;
  uint64_t memoryBytes;
  int capability, driverVersion, cudnnVersion;
  uint64_t seed;
  int timeoutSeconds;
  /// The rank and the number, from 1, of the NCCL launch that fails; 0 for none.
  int failingRank, failingCollective;
  /// How many algorithms cuBLASLt offers for a product, and what it does about activations.
  int algorithms;
  enum class Activations { None, LoseNan, Exact } activations;
  std::string reportFolder;
};

} // namespace cudasim
