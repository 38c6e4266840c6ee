// The stand-in for cuSOLVER's dense routines. The host's LAPACK does their arithmetic.
#include "test/cuda-sim/device/handles.h"
#include "test/cuda-sim/device/stream.h"
#include "test/cuda-sim/libraries/elements.h"

#include <cmath>
#include <cusolverDn.h>

// NOLINTBEGIN(readability-identifier-naming): LAPACK's names.
extern "C" {
using Int = const int *;
void ssyevd_(const char *, const char *, Int, float *, Int, float *, float *, Int, int *, Int,
             int *, size_t, size_t);
void dsyevd_(const char *, const char *, Int, double *, Int, double *, double *, Int, int *, Int,
             int *, size_t, size_t);
void sgeqrf_(Int, Int, float *, Int, float *, float *, Int, int *);
void dgeqrf_(Int, Int, double *, Int, double *, double *, Int, int *);
void sorgqr_(Int, Int, Int, float *, Int, const float *, float *, Int, int *);
void dorgqr_(Int, Int, Int, double *, Int, const double *, double *, Int, int *);
}
// NOLINTEND(readability-identifier-naming)

using namespace cudasim;

namespace {

constexpr auto kBad = CUSOLVER_STATUS_INVALID_VALUE, kUnsupported = CUSOLVER_STATUS_NOT_SUPPORTED;

struct Library {
  cudaStream_t stream = nullptr;
};

using Libraries = Handles<cusolverDnHandle_t, Library, CUSOLVER_STATUS_NOT_INITIALIZED>;

template <typename Body>
cusolverStatus_t call(const char *name, Body body) {
  return enter(name, CUSOLVER_STATUS_EXECUTION_FAILED, body);
}

template <typename T>
Range rangeOf(const T *start, int64_t count) {
  return {reinterpret_cast<uint64_t>(start), count * sizeof(T)};
}

enum class Routine : uint8_t { Syevd, Geqrf, Orgqr };

/// The sizes of a call, which its query of the workspace takes too.
struct Problem {
  /// Refuses what the real library does, and what is not simulated.
  int workspace() const {
    Libraries::get(library);
    require(rows >= 0 && leading >= std::max(1, rows), kBad, "{} rows, {} apart", rows, leading);
    require(rows > 0 && columns == rows && reflections == rows && leading == rows, kUnsupported,
            "only dense square matrices are simulated");
    require(job == CUSOLVER_EIG_MODE_VECTOR, kUnsupported, "values alone are not simulated");
    require(fill == CUBLAS_FILL_MODE_LOWER || fill == CUBLAS_FILL_MODE_UPPER, kBad,
            "the fill mode is {}", +fill);
    const int64_t n = rows;
    // That of QR is what cuSOLVER 12 asks for.
    const int64_t elements =
        routine == Routine::Geqrf
            ? 1024 * std::max<int64_t>(n, 256) + (1 << 19)
            : (routine == Routine::Syevd ? 4 * n * n : 0) + 256 * n + (1 << 16);
    require(std::in_range<int>(elements), kBad, "the workspace overflows 32 bits");
    return static_cast<int>(elements);
  }

  template <typename Real>
  int compute(Real *a, Real *vector) const {
    const int n = rows, numbers = workspace(), integers = 5 * n + 3;
    std::vector<Real> work(numbers);
    std::vector<int> integerWork(integers);
    const auto variant = [](auto *single, auto *wide) {
      return std::get<std::is_same_v<Real, double>>(std::pair(single, wide));
    };
    int info = 0;
    if (routine == Routine::Syevd)
      variant(ssyevd_, dsyevd_)("V", fill == CUBLAS_FILL_MODE_LOWER ? "L" : "U", &n, a, &n, vector,
                                work.data(), &numbers, integerWork.data(), &integers, &info, 1, 1);
    else if (routine == Routine::Geqrf)
      variant(sgeqrf_, dgeqrf_)(&n, &n, a, &n, vector, work.data(), &numbers, &info);
    else
      variant(sorgqr_, dorgqr_)(&n, &n, &n, a, &n, vector, work.data(), &numbers, &info);
    return info;
  }

  /// `vector` holds the eigenvalues, or the scales of the reflections.
  template <typename Real>
  void run(Real *a, const Real *vector, Real *work, int workElements, int *info) const {
    gpu().checkContext();
    require(workElements >= workspace(), kBad, "the workspace has {} elements, but needs {}",
            workElements, workspace());
    const std::array ranges = {rangeOf(a, int64_t{rows} * rows), rangeOf(vector, rows),
                               rangeOf(work, workElements), rangeOf(info, 1)};
    for (const Range &range : ranges) {
      require(range.address != 0 && range.address % sizeof(Real) == 0, kBad,
              "a pointer is null or misaligned");
      for (const Range &other : ranges)
        require(&other == &range || !other.overlaps(range), kBad, "two buffers overlap");
    }
    Stream &stream = Stream::get(Libraries::get(library).stream);
    if (Capture *capture = stream.capture())
      capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cuSOLVER waits for the host");
    stream.enqueue([problem = *this, ranges] {
      useWorkspace(ranges[2]);
      auto *matrix = reinterpret_cast<Real *>(gpu().write(ranges[0], "the matrix"));
      auto *numbers = reinterpret_cast<Real *>(
          gpu().use(ranges[1], problem.routine != Routine::Orgqr, "the vector"));
      if (!std::all_of(matrix, matrix + int64_t{problem.rows} * problem.rows,
                       [](Real x) { return std::isfinite(x); }))
        throw Fault(Fault::Timeout, "cuSOLVER may never end on a matrix that is not finite");
      const int status = problem.compute(matrix, numbers);
      std::memcpy(gpu().write(ranges[3], "info"), &status, sizeof status);
      return true;
    });
  }

  cusolverDnHandle_t library;
  Routine routine;
  int rows, columns, reflections, leading;
  cusolverEigMode_t job = CUSOLVER_EIG_MODE_VECTOR;
  cublasFillMode_t fill = CUBLAS_FILL_MODE_LOWER;
};

} // namespace

cusolverStatus_t cusolverGetVersion(int *version) {
  return call(__func__, [&] { *version = CUSOLVER_VERSION; });
}

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t *library) {
  return call(__func__, [&] {
    gpu().checkContext();
    checkNoCaptureForbids();
    *library = Libraries::add({});
  });
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t library) {
  return call(__func__, [&] {
    gpu().waitForAll();
    Libraries::remove(library);
  });
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t library, cudaStream_t stream) {
  return call(__func__, [&] {
    Stream::get(stream);
    Libraries::get(library).stream = stream;
  });
}

cusolverStatus_t cusolverDnSetDeterministicMode(cusolverDnHandle_t library,
                                                cusolverDeterministicMode_t mode) {
  return call(__func__, [&] {
    Libraries::get(library);
    require(mode == CUSOLVER_DETERMINISTIC_RESULTS, kUnsupported, "mode {} is not simulated",
            +mode);
  });
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define CUDA_SIM_ROUTINES(T, Real)                                                                 \
  cusolverStatus_t cusolverDn##T##syevd_bufferSize(cusolverDnHandle_t h, cusolverEigMode_t job,    \
                                                   cublasFillMode_t fill, int n, const Real *,     \
                                                   int lda, const Real *, int *size) {             \
    const Problem problem{h, Routine::Syevd, n, n, n, lda, job, fill};                             \
    return call(__func__, [&] { *size = problem.workspace(); });                                   \
  }                                                                                                \
  cusolverStatus_t cusolverDn##T##syevd(cusolverDnHandle_t h, cusolverEigMode_t job,               \
                                        cublasFillMode_t fill, int n, Real *a, int lda, Real *w,   \
                                        Real *work, int size, int *info) {                         \
    const Problem problem{h, Routine::Syevd, n, n, n, lda, job, fill};                             \
    return call(__func__, [&] { problem.run(a, w, work, size, info); });                           \
  }                                                                                                \
  cusolverStatus_t cusolverDn##T##geqrf_bufferSize(cusolverDnHandle_t h, int m, int n, Real *,     \
                                                   int lda, int *size) {                           \
    const Problem problem{h, Routine::Geqrf, m, n, n, lda};                                        \
    return call(__func__, [&] { *size = problem.workspace(); });                                   \
  }                                                                                                \
  cusolverStatus_t cusolverDn##T##geqrf(cusolverDnHandle_t h, int m, int n, Real *a, int lda,      \
                                        Real *tau, Real *work, int size, int *info) {              \
    const Problem problem{h, Routine::Geqrf, m, n, n, lda};                                        \
    return call(__func__, [&] { problem.run(a, tau, work, size, info); });                         \
  }                                                                                                \
  cusolverStatus_t cusolverDn##T##orgqr_bufferSize(                                                \
      cusolverDnHandle_t h, int m, int n, int k, const Real *, int lda, const Real *, int *size) { \
    const Problem problem{h, Routine::Orgqr, m, n, k, lda};                                        \
    return call(__func__, [&] { *size = problem.workspace(); });                                   \
  }                                                                                                \
  cusolverStatus_t cusolverDn##T##orgqr(cusolverDnHandle_t h, int m, int n, int k, Real *a,        \
                                        int lda, const Real *tau, Real *work, int size,            \
                                        int *info) {                                               \
    const Problem problem{h, Routine::Orgqr, m, n, k, lda};                                        \
    return call(__func__, [&] { problem.run(a, tau, work, size, info); });                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

CUDA_SIM_ROUTINES(S, float)
CUDA_SIM_ROUTINES(D, double)
