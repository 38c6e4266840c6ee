#include "runtime/device/cpu/bf16_gemm.h"

#include "runtime/device/cpu/host.h"
#include "support/error.h"
#include "support/shared_library.h"

#include <atomic>
#include <malloc.h>
#include <oneapi/dnnl/dnnl.h>
#include <sys/resource.h>
#include <utility>

namespace dtc::cpu {
namespace {

struct OneDnn {
  SharedLibrary library{fmt::format("libdnnl.so.{}", DNNL_VERSION_MAJOR),
                        SharedLibrary::Lifetime::Process,
                        "products of bf16 on this processor need oneDNN, which cannot be loaded"};
  /// It has the arguments of sgemm, but no header declares it, and a build may lack it.
  using Bf16Gemm = dnnl_status_t(char, char, dnnl_dim_t, dnnl_dim_t, dnnl_dim_t, float,
                                 const void *, dnnl_dim_t, const void *, dnnl_dim_t, float, float *,
                                 dnnl_dim_t);
  Bf16Gemm *bf16Gemm = library.find<Bf16Gemm>("dnnl_gemm_bf16bf16f32");
  /// Null in a build without OpenMP.
  void (*setThreads)(int) = library.find<void(int)>("omp_set_num_threads");
};

const OneDnn &oneDnn() {
  static const OneDnn kLibrary;
  return kLibrary;
}

/// oneDNN allocates megabytes of aligned scratch in each call, and glibc often cannot use the hole
/// that the last call left, so the heap can grow without end. This counts the pages that calls
/// touch for the first time, and gives the holes back once that is more than all threads' scratch
/// needs.
class HeapGuard {
public:
  HeapGuard() = default;
  HeapGuard(const HeapGuard &) = delete;
  HeapGuard &operator=(const HeapGuard &) = delete;
  ~HeapGuard() {
    constexpr int64_t kPagesPerMebibyte = 256;
    static std::atomic<int64_t> threads, freshPages;
    [[maybe_unused]] thread_local const int64_t kNumber = ++threads;
    const int64_t pages = faults() - before_;
    freshPages += pages;
    if (pages > 0 && freshPages > (16 + 2 * threads) * kPagesPerMebibyte) {
      freshPages = 0;
      malloc_trim(0);
    }
  }

private:
  static int64_t faults() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  }

  int64_t before_ = faults();
};

/// How BLAS describes a matrix: whether it is transposed, and its leading dimension.
std::pair<char, int64_t> describe(int64_t rows, int64_t columns, int64_t rowStride,
                                  int64_t columnStride) {
  if ((columns == 1 || columnStride == 1) && (rows == 1 || rowStride >= columns))
    return {'N', rows == 1 ? columns : rowStride};
  return {'T', columns == 1 ? rows : columnStride};
}

bool multiply(const Gemm &gemm, const void *a, const void *b) {
  const OneDnn &library = oneDnn();
  // The work is already split over our own threads. OpenMP keeps this setting for each thread.
  thread_local bool limited = false;
  if (!std::exchange(limited, true) && library.setThreads)
    library.setThreads(1);
  const HeapGuard guard;
  const auto [aOrder, aLeading] = describe(gemm.m, gemm.k, gemm.aRowStride, gemm.aColumnStride);
  const auto [bOrder, bLeading] = describe(gemm.k, gemm.n, gemm.bRowStride, gemm.bColumnStride);
  return library.bf16Gemm(aOrder, bOrder, gemm.m, gemm.n, gemm.k, /*alpha=*/1, a, aLeading, b,
                          bLeading,
                          /*beta=*/gemm.accumulates ? 1 : 0, gemm.c,
                          gemm.m == 1 ? gemm.n : gemm.cRowStride) == dnnl_success;
}

} // namespace

NativeGemmFunction nativeBf16Gemm() {
  // Trying it also notices a limit that DNNL_MAX_CPU_ISA sets.
  static const bool kWorks = [] {
    const uint16_t zero = 0;
    float sum = 0;
    const Gemm one = {1, 1, 1, nullptr, 1, 1, nullptr, 1, 1, &sum, 1};
    return missingFeatures({"avx512bf16"}).empty() && oneDnn().bf16Gemm &&
           multiply(one, &zero, &zero);
  }();
  return kWorks ? multiply : nullptr;
}

} // namespace dtc::cpu
