#include "runtime/device/cpu/gemm.h"
#include "support/error.h"
#include "support/shared_library.h"

#include <oneapi/dnnl/dnnl.h>
#include <utility>

namespace dtc::cpu {
namespace {

struct OneDnn {
  SharedLibrary library{fmt::format("libdnnl.so.{}", DNNL_VERSION_MAJOR),
                        SharedLibrary::Lifetime::Process,
                        "matrix products need oneDNN, which cannot be loaded"};
  decltype(dnnl_sgemm) *sgemm = library.find<decltype(dnnl_sgemm)>("dnnl_sgemm");
  /// Null in a build without OpenMP.
  void (*setThreads)(int) = library.find<void(int)>("omp_set_num_threads");
};

const OneDnn &oneDnn() {
  static const OneDnn kLibrary;
  return kLibrary;
}

/// How BLAS describes a matrix: whether it is transposed, and its leading dimension.
std::pair<char, int64_t> describe(int64_t rows, int64_t columns, int64_t rowStride,
                                  int64_t columnStride) {
  if ((columns == 1 || columnStride == 1) && (rows == 1 || rowStride >= columns))
    return {'N', rows == 1 ? columns : rowStride};
  return {'T', columns == 1 ? rows : columnStride};
}

bool multiply(const Gemm &gemm) {
  const OneDnn &library = oneDnn();
  // The work is already split over our own threads. OpenMP keeps this setting for each thread.
  thread_local bool limited = false;
  if (!std::exchange(limited, true) && library.setThreads)
    library.setThreads(1);
  const auto [aOrder, aLeading] = describe(gemm.m, gemm.k, gemm.aRowStride, gemm.aColumnStride);
  const auto [bOrder, bLeading] = describe(gemm.k, gemm.n, gemm.bRowStride, gemm.bColumnStride);
  return library.sgemm(aOrder, bOrder, gemm.m, gemm.n, gemm.k, /*alpha=*/1, gemm.a, aLeading,
                       gemm.b, bLeading, /*beta=*/0, gemm.c,
                       gemm.m == 1 ? gemm.n : gemm.cRowStride) == dnnl_success;
}

} // namespace

GemmFunction libraryGemm() {
  if (!oneDnn().sgemm)
    throw RunError("matrix products need oneDNN's dnnl_sgemm, which the installed library lacks");
  return multiply;
}

} // namespace dtc::cpu
