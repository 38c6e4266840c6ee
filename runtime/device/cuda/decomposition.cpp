#include "runtime/device/cuda/decomposition.h"

#include "runtime/device/decomposer.h"
#include "support/text.h"

#include <cusolverDn.h>

namespace dtc::cuda {
namespace {

struct Cusolver {
  using Self = Cusolver;
  static constexpr const char *kName = "cuSOLVER";
  static std::string explain(cusolverStatus_t status) {
    return fmt::format("status {}", static_cast<int>(status));
  }

  SharedLibrary library = loadCusolver();
  DTC_ENTRY_POINT(cusolverDnCreate);
  DTC_ENTRY_POINT(cusolverDnDestroy);
  DTC_ENTRY_POINT(cusolverDnSetStream);
  DTC_ENTRY_POINT(cusolverDnSetDeterministicMode);

  DTC_ENTRY_POINT(cusolverDnSsyevd_bufferSize);
  DTC_ENTRY_POINT(cusolverDnDsyevd_bufferSize);
  DTC_ENTRY_POINT(cusolverDnSgeqrf_bufferSize);
  DTC_ENTRY_POINT(cusolverDnDgeqrf_bufferSize);
  DTC_ENTRY_POINT(cusolverDnSorgqr_bufferSize);
  DTC_ENTRY_POINT(cusolverDnDorgqr_bufferSize);
  DTC_ENTRY_POINT(cusolverDnSsyevd);
  DTC_ENTRY_POINT(cusolverDnDsyevd);
  DTC_ENTRY_POINT(cusolverDnSgeqrf);
  DTC_ENTRY_POINT(cusolverDnDgeqrf);
  DTC_ENTRY_POINT(cusolverDnSorgqr);
  DTC_ENTRY_POINT(cusolverDnDorgqr);
};

const Cusolver &solver() {
  static const Cusolver kLibrary;
  return kLibrary;
}

/// The variant of a routine that takes `Real`.
#define DTC_ROUTINE(name)                                                                          \
  std::get<std::is_same_v<Real, double>>(                                                          \
      std::tie(solver().cusolverDnS##name, solver().cusolverDnD##name))

constexpr auto kVectors = CUSOLVER_EIG_MODE_VECTOR;
constexpr auto kLower = CUBLAS_FILL_MODE_LOWER;

/// How an invocation's scratch memory is used for one matrix.
template <typename Real>
struct Scratch {
  Scratch(std::byte *start, int64_t bytes, int64_t size) {
    constexpr int64_t kAlignment = 256;
    const auto align = [](std::byte *at) { return at + (-addressOf(at) & (kAlignment - 1)); };
    std::byte *second = align(align(start) + size * size * sizeof(Real));
    std::byte *third = align(second + size * sizeof(Real));
    vectors = reinterpret_cast<Real *>(align(start));
    values = reinterpret_cast<Real *>(second);
    info = reinterpret_cast<int *>(third);
    work = reinterpret_cast<Real *>(third + kAlignment);
    room = (start + bytes - third - kAlignment) / static_cast<int64_t>(sizeof(Real));
  }

  Real *vectors, *values, *work;
  int *info;
  /// Elements at `work`.
  int64_t room;
};

template <typename Element>
class DecompositionKernel final : public Kernel {
public:
  DecompositionKernel(const fb::DecompositionT &kernel, std::byte *arena, cusolverDnHandle_t handle,
                      Streams &streams, std::vector<double> &staging)
      : kernel_(kernel), size_(narrow(kernel.size)), arena_(arena), handle_(handle),
        streams_(streams), staging_(staging) {
    staging.resize(std::max<size_t>(staging.size(), 3 * resultElements()));
  }

  void prepare(const fb::LaunchT &launch) override {
    for (const auto &invocation : launch.invocations) {
      workFor(scratchOf<Element>(*invocation));
      workFor(scratchOf<double>(*invocation));
    }
  }

  void run(const fb::LaunchT &launch, CUstream /*stream*/) override {
    streams_.forgoCapture();
    const int64_t elements = kernel_.size * kernel_.size;
    auto *matrix = reinterpret_cast<Element *>(&staging_[resultElements()]);
    auto *result = reinterpret_cast<Element *>(&staging_[2 * resultElements()]);
    for (const auto &invocation : launch.invocations) {
      const Decomposer decompose(kernel_, staging_.data(),
                                 [&]<typename Real>(Real *vectors, Real *values) {
                                   return solve(scratchOf<Real>(*invocation), vectors, values);
                                 });
      const auto *matrices = reinterpret_cast<Element *>(arena_ + invocation->buffers[0].offset());
      auto *results = reinterpret_cast<Element *>(arena_ + invocation->buffers[1].offset());
      for (int64_t i = 0; i < kernel_.batch; ++i) {
        download(matrix, matrices + i * elements, elements);
        decompose(matrix, result);
        upload(results + i * resultElements(), result, resultElements());
      }
    }
  }

private:
  bool isQr() const { return kernel_.kind == fb::DecompositionKind::Qr; }
  int64_t resultElements() const { return (kernel_.size + 2) * kernel_.size; }

  template <typename Real>
  Scratch<Real> scratchOf(const fb::InvocationT &invocation) const {
    return {arena_ + invocation.buffers[2].offset(), invocation.buffers[2].bytes(), kernel_.size};
  }

  /// The elements of workspace that the library asks for.
  template <typename Real>
  int workFor(const Scratch<Real> &at) const {
    const int n = size_;
    int first = 0, second = 0;
    if (isQr()) {
      DTC_ROUTINE(geqrf_bufferSize)(handle_, n, n, at.vectors, n, &first);
      DTC_ROUTINE(orgqr_bufferSize)(handle_, n, n, n, at.vectors, n, at.values, &second);
    } else {
      DTC_ROUTINE(syevd_bufferSize)(handle_, kVectors, kLower, n, at.vectors, n, at.values, &first);
    }
    const int needed = std::max(first, second);
    if (needed > at.room)
      throw RunError("cuSOLVER needs a workspace of {}, but the plan has {}",
                     formatBytes(needed * sizeof(Real)), formatBytes(at.room * sizeof(Real)));
    return needed;
  }

  template <typename Real>
  bool solve(const Scratch<Real> &at, Real *vectors, Real *values) const {
    const int n = size_, work = workFor(at);
    const auto succeeded = [&] {
      int info = 0;
      download(&info, at.info, 1);
      return info == 0;
    };
    upload(at.vectors, vectors, kernel_.size * n);
    if (isQr()) {
      DTC_ROUTINE(geqrf)(handle_, n, n, at.vectors, n, at.values, at.work, work, at.info);
      if (!succeeded())
        return false;
      DTC_ROUTINE(orgqr)(handle_, n, n, n, at.vectors, n, at.values, at.work, work, at.info);
    } else {
      DTC_ROUTINE(syevd)(handle_, kVectors, kLower, n, at.vectors, n, at.values, at.work, work,
                         at.info);
    }
    if (!succeeded())
      return false;
    download(vectors, at.vectors, kernel_.size * n);
    download(values, at.values, n);
    return true;
  }

  // A copy of pageable memory may block until its stream is idle, so the stream is drained first.
  template <typename T>
  void download(T *host, const T *device, int64_t count) const {
    streams_.drain();
    driver().cuMemcpyDtoHAsync(host, addressOf(device), count * sizeof(T), streams_.compute());
    streams_.drain();
  }
  template <typename T>
  void upload(T *device, const T *host, int64_t count) const {
    driver().cuMemcpyHtoDAsync(addressOf(device), host, count * sizeof(T), streams_.compute());
    streams_.drain();
  }

  fb::DecompositionT kernel_;
  int size_;
  std::byte *arena_;
  cusolverDnHandle_t handle_;
  Streams &streams_;
  std::vector<double> &staging_;
};

} // namespace

DecompositionLibrary::DecompositionLibrary(Streams &streams)
    : streams_(streams), handle_(solver().cusolverDnCreate, solver().cusolverDnDestroy) {
  solver().cusolverDnSetStream(handle_, streams.compute());
  solver().cusolverDnSetDeterministicMode(handle_, CUSOLVER_DETERMINISTIC_RESULTS);
}

std::unique_ptr<Kernel> DecompositionLibrary::kernel(const fb::DecompositionT &decomposition,
                                                     const Memory &memory) {
  if (decomposition.dtype == fb::DType::F64)
    return std::make_unique<DecompositionKernel<double>>(decomposition, memory.arena, handle_,
                                                         streams_, staging_);
  return std::make_unique<DecompositionKernel<float>>(decomposition, memory.arena, handle_,
                                                      streams_, staging_);
}

} // namespace dtc::cuda
