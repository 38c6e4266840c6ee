// Chooses among a library's algorithms by timing them, before the plan's state is in the arena.
#pragma once

#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/streams.h"

namespace dtc::cuda {

/// One invocation of a kernel, and the ways to run it. The first is the library's own choice.
struct Trial {
  /// All that the choice depends on, besides the GPU.
  std::string description;
  size_t candidates;
  /// They hold floats, and may be overwritten. The outputs are last.
  std::span<const fb::Buffer> buffers;
  size_t outputs;
  FunctionRef<void(size_t candidate, CUstream stream)> run;
};

class Tuner {
public:
  /// If `isDeterministic`, a candidate counts only if it gives the same bits as the first.
  Tuner(const Gpu &gpu, Group &ranks, Streams &streams, bool isDeterministic)
      : gpu_(gpu), ranks_(ranks), streams_(streams), isDeterministic_(isDeterministic) {}

  /// The fastest candidate. All ranks must ask, and get the first rank's choice, so that what they
  /// compute alike stays alike. It is kept in the user's cache, where later runs find it.
  size_t choose(const Trial &trial);

  /// Whether the first candidate gives something other than zero for inputs that are NaN.
  bool passesNanOn(const Trial &trial);

private:
  size_t findFastest(const Trial &trial);
  float millisecondsOf(const Trial &trial, size_t candidate);
  uint64_t checksumOfResults(const Trial &trial, size_t candidate);
  void fillWithNoise(const Trial &trial);
  CUdeviceptr startOf(const fb::Buffer &buffer) const;
  void download(CUdeviceptr source, std::span<std::byte> target);

  const Gpu &gpu_;
  Group &ranks_;
  Streams &streams_;
  bool isDeterministic_;
};

} // namespace dtc::cuda
