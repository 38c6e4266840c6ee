#include "runtime/device/cpu/decomposition.h"

#include "formats/plan/decomposition_scratch.h"
#include "runtime/device/decomposer.h"
#include "support/error.h"
#include "support/shared_library.h"

#include <span>

namespace dtc::cpu {
namespace {

const SharedLibrary &lapack() {
  static const SharedLibrary kLibrary = [] {
    SharedLibrary library("liblapack.so.3", SharedLibrary::Lifetime::Process,
                          "the optimizer's decompositions need LAPACK, which cannot be loaded");
    // The matrices are spread over our own threads, and their number must not change the bits.
    if (auto *setThreads = library.find<void(int)>("openblas_set_num_threads"))
      setThreads(1);
    return library;
  }();
  return kLibrary;
}

/// The routines for one type. Fortran takes the lengths of its strings after all other arguments.
template <typename Real>
class Routines {
public:
  bool solve(fb::DecompositionKind kind, int size, Real *vectors, Real *values,
             std::span<std::byte> scratch) const {
    // Some builds multiply their workspace by zero, which keeps a NaN that it holds.
    std::ranges::fill(scratch, std::byte{0});
    const int integers = 5 * size + 3;
    auto *integerWork = reinterpret_cast<int *>(scratch.last(integers * sizeof(int)).data());
    auto *work = reinterpret_cast<Real *>(scratch.data());
    const int numbers = static_cast<int>(scratch.size() / sizeof(double)) - integers;
    int info = 0;
    if (kind == fb::DecompositionKind::Eigh) {
      syevd_("V", "L", &size, vectors, &size, values, work, &numbers, integerWork, &integers, &info,
             1, 1);
      return info == 0;
    }
    geqrf_(&size, &size, vectors, &size, values, work, &numbers, &info);
    if (info == 0)
      orgqr_(&size, &size, &size, vectors, &size, values, work, &numbers, &info);
    return info == 0;
  }

private:
  using Int = const int *;
  using Syevd = void(const char *, const char *, Int, Real *, Int, Real *, Real *, Int, int *, Int,
                     int *, size_t, size_t);
  using Geqrf = void(Int, Int, Real *, Int, Real *, Real *, Int, int *);
  using Orgqr = void(Int, Int, Int, Real *, Int, const Real *, Real *, Int, int *);

  template <typename Function>
  static Function *find(std::string_view routine) {
    const std::string name = fmt::format("{}{}_", std::is_same_v<Real, float> ? 's' : 'd', routine);
    if (auto *function = lapack().find<Function>(name))
      return function;
    throw RunError("the installed LAPACK lacks {}", name);
  }

  Syevd *syevd_ = find<Syevd>("syevd");
  Geqrf *geqrf_ = find<Geqrf>("geqrf");
  Orgqr *orgqr_ = find<Orgqr>("orgqr");
};

/// An invocation has a lane for each matrix that its scratch memory has room for. Each lane is a
/// task.
template <typename Real>
class DecompositionKernel final : public Kernel {
public:
  explicit DecompositionKernel(const fb::DecompositionT &kernel)
      : kernel_(kernel), laneBytes_(lapackScratchBytes(kernel.size)) {
    // OpenBLAS takes its buffers on first use, which should not be in the middle of a run.
    constexpr int kSize = 32;
    std::vector<Real> matrix(size_t{kSize} * (kSize + 1), 1);
    std::vector<std::byte> scratch(lapackScratchBytes(kSize));
    std::get<Routines<Real>>(routines_).solve(fb::DecompositionKind::Qr, kSize, matrix.data(),
                                              &matrix[size_t{kSize} * kSize], scratch);
  }

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    int64_t lanes = kernel_.batch;
    for (const auto &invocation : launch.invocations)
      lanes = std::min(lanes, invocation->buffers[2].bytes() / laneBytes_);
    pool.run(static_cast<int>(lanes * std::ssize(launch.invocations)), [&](int task) {
      runLane(launch.invocations[task / lanes]->buffers, task % lanes, lanes, arena);
    });
  }

private:
  void runLane(const std::vector<fb::Buffer> &buffers, int64_t lane, int64_t lanes,
               std::byte *arena) const {
    const int64_t size = kernel_.size;
    const std::span scratch(arena + buffers[2].offset() + lane * laneBytes_, laneBytes_);
    const Decomposer decompose(kernel_, reinterpret_cast<double *>(scratch.data()),
                               [&]<typename T>(T *vectors, T *values) {
                                 return std::get<Routines<T>>(routines_).solve(
                                     kernel_.kind, static_cast<int>(size), vectors, values,
                                     scratch.subspan((size + 1) * size * sizeof(double)));
                               });
    const auto *matrices = reinterpret_cast<const Real *>(arena + buffers[0].offset());
    auto *results = reinterpret_cast<Real *>(arena + buffers[1].offset());
    for (int64_t i = lane; i < kernel_.batch; i += lanes)
      decompose(matrices + i * size * size, results + i * (size + 2) * size);
  }

  fb::DecompositionT kernel_;
  int64_t laneBytes_;
  std::tuple<Routines<float>, Routines<double>> routines_;
};

} // namespace

std::unique_ptr<Kernel> makeDecompositionKernel(const fb::DecompositionT &decomposition) {
  if (decomposition.dtype == fb::DType::F64)
    return std::make_unique<DecompositionKernel<double>>(decomposition);
  return std::make_unique<DecompositionKernel<float>>(decomposition);
}

} // namespace dtc::cpu
