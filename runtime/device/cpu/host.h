// Facts about this machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dtc {

class Group;

namespace cpu {

/// Those of `features`, by LLVM's names, that this processor or its operating system lacks.
std::vector<std::string> missingFeatures(const std::vector<std::string> &features);

std::string processorName();
/// The process's peak resident memory.
int64_t peakResidentBytes();

/// What one rank may use without taking it from the other ranks on its host.
struct HostShare {
  /// Rounded down, so 0 where ranks outnumber cores.
  int cores = 0;
  int64_t memoryBytes = 0;

  /// Every rank must call this. It heeds CPU affinity and the limits of a container.
  static HostShare among(Group &ranks);
};

} // namespace cpu
} // namespace dtc
