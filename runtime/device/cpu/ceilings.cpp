#include "runtime/device/cpu/ceilings.h"

#include "runtime/device/cpu/host.h"
#include "runtime/device/cpu/thread_pool.h"
#include "support/error.h"
#include "support/text.h"

#include <algorithm>
#include <memory>
#include <sys/mman.h>

namespace dtc::cpu {
namespace {

/// Enough independent sums to hide the latency of two units, and few enough for 16 registers.
constexpr int kSums = 12;
constexpr int64_t kRounds = int64_t{1} << 20;

/// Returns the number of operations.
template <int Lanes>
[[gnu::always_inline]] inline int64_t multiplyAndAdd() {
  using Floats __attribute__((ext_vector_type(Lanes))) = float;
  volatile float opaque = 0.5F;
  const Floats factor = opaque, term = opaque;
  Floats sums[kSums];
  for (Floats &sum : sums)
    sum = opaque;
  for (int64_t round = 0; round < kRounds; ++round)
#pragma unroll
    for (Floats &sum : sums)
      sum = sum * factor + term;
  for (const Floats &sum : sums)
    for (int lane = 0; lane < Lanes; ++lane)
      opaque = sum[lane];
  return 2 * kRounds * kSums * Lanes;
}

[[gnu::target("avx512f")]] int64_t inAvx512() { return multiplyAndAdd<16>(); }
[[gnu::target("avx2,fma")]] int64_t inAvx2() { return multiplyAndAdd<8>(); }
int64_t inSse() { return multiplyAndAdd<4>(); }

[[gnu::target_clones("avx2", "default")]] void increment(float *values, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    values[i] += 1;
}

/// The least time of several tries, in each of which all threads of all ranks do `work`.
double bestSeconds(Group &ranks, ThreadPool &pool, FunctionRef<void(int)> work) {
  using Clock = std::chrono::steady_clock;
  constexpr int kTries = 8;
  Clock::duration best = Clock::duration::max();
  for (int i = 0; i < kTries; ++i) {
    ranks.barrier();
    const Clock::time_point start = Clock::now();
    pool.run(pool.threads(), work);
    best = std::min(best, Clock::now() - start);
  }
  return std::chrono::duration<double>(best).count();
}

double arithmeticRate(Group &ranks, ThreadPool &pool) {
  const auto loop = missingFeatures({"avx512f"}).empty()       ? inAvx512
                    : missingFeatures({"avx2", "fma"}).empty() ? inAvx2
                                                               : inSse;
  const int64_t flops = loop() * pool.threads();
  return static_cast<double>(flops) / bestSeconds(ranks, pool, [&](int) { loop(); });
}

double memoryRate(Group &ranks, ThreadPool &pool, int64_t bytes) {
  void *mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    throw RunError("cannot allocate {} to measure the memory's speed", formatBytes(bytes));
  auto unmap = [bytes](float *start) { munmap(start, bytes); };
  const std::unique_ptr<float, decltype(unmap)> values(static_cast<float *>(mapping), unmap);
  madvise(mapping, bytes, MADV_HUGEPAGE);
  const int64_t each = bytes / int64_t{sizeof(float)} / pool.threads();
  return 2 * static_cast<double>(bytes) /
         bestSeconds(ranks, pool, [&](int task) { increment(values.get() + task * each, each); });
}

} // namespace

Ceilings Ceilings::measure(Group &ranks, std::optional<int> threads,
                           std::optional<int64_t> mostBytes) {
  // Far more than the caches hold of it.
  constexpr int64_t kBytes = int64_t{256} << 20, kLeastBytes = int64_t{1} << 20;
  const HostShare share = HostShare::among(ranks);
  const int count = threads.value_or(std::max(share.cores, 1));
  ThreadPool pool(count, /*dedicated=*/count <= share.cores);
  const int64_t bytes = std::min({kBytes, share.memoryBytes / 4, mostBytes.value_or(kBytes)});
  return {arithmeticRate(ranks, pool), memoryRate(ranks, pool, std::max(bytes, kLeastBytes))};
}

} // namespace dtc::cpu
