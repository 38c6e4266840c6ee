#include "runtime/device/cuda/cuda_device.h"

#include "formats/plan/inlined_program.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/cuda/kernels.h"
#include "runtime/device/cuda/nccl_collectives.h"
#include "runtime/device/cuda/offload_memory.h"
#include "runtime/device/cuda/staging.h"
#include "runtime/device/cuda/stream_clock.h"
#include "support/process.h"

#include <nvtx3/nvToolsExt.h>

namespace dtc::cuda {
namespace {

/// All that lives on the GPU or in NVIDIA's libraries. Releasing it waits for the GPU.
struct Resources {
  Resources(const fb::PlanT &plan, const std::string &path, Group &ranks, Watchdog &watchdog,
            std::function<void(Stopwatch &)> watch)
      : gpu(plan, path, ranks), offload(plan.offloaded_bytes, path), streams(std::move(watch)),
        staging(plan, path, gpu.arena(), streams), kernels(plan, path, gpu, ranks, streams),
        collectives(ranks, streams, watchdog) {}

  Gpu gpu;
  OffloadMemory offload;
  Streams streams;
  Staging staging;
  Kernels kernels;
  NcclCollectives collectives;
  std::optional<StreamClock> clock;
};

class CudaDevice final : public Device {
public:
  CudaDevice(const fb::PlanT &plan, const std::string &path, Group &ranks)
      : ranks_(ranks), timeout_(peerTimeout()), watchdog_(ranks.rank(), timeout_),
        own_(std::make_unique<Resources>(plan, path, ranks, watchdog_,
                                         [this](Stopwatch &waited) { watch(waited); })) {}

  ~CudaDevice() override {
    constexpr Seconds kLimit(2);
    own_->streams.forgetGraphs();
    if (std::uncaught_exceptions() == 0) {
      issue([&] { own_->streams.drainWithin(Seconds::max()); });
      return;
    }
    // After a failure, other ranks may never join a collective or an orderly shutdown.
    if (own_->collectives.abortWithin(kLimit) && own_->streams.drainWithin(kLimit))
      return;
    // The GPU is stuck. Any release would wait for it, and so might the libraries' exit handlers.
    [[maybe_unused]] const Resources *leaked = own_.release();
    on_exit([](int status, void *) { exitAtOnce(status); }, nullptr);
  }

  /// Not part of the constructor, so that the destructor deals with a failure.
  void prepare(const fb::PlanT &plan, const std::string &path) {
    const Mesh mesh = Mesh::of(plan);
    std::vector<InlinedProgram> programs;
    programs.reserve(plan.programs.size());
    for (const auto &program : plan.programs)
      programs.emplace_back(plan, *program).forEachPlacement([&](const fb::CommandT &command) {
        if (const auto *launch = command.action.AsLaunch())
          own_->kernels.prepare(*launch, command.stream);
      });
    for (const InlinedProgram &program : programs)
      for (const InlinedProgram::Entry &entry : program.list()) {
        const fb::CommandT &command = *entry.command;
        try {
          if (const auto *collective = command.action.AsCollective())
            own_->collectives.prepare(*collective, mesh);
        } catch (const InputError &error) {
          throw InputError("{}: {}", command.source.empty() ? path : command.source, error.what());
        }
      }
    fill({0, plan.arena_bytes}, std::byte{0});
    peakBytes();
  }

  std::string description() const override { return own_->gpu.name(); }
  // The driver keeps no peak. What is in use only grows until the end, as far as dtc is concerned.
  int64_t peakBytes() const override {
    return peakBytes_ = std::max(peakBytes_, own_->gpu.usedBytes());
  }
  std::byte *arena() override { return own_->gpu.arena(); }
  Collectives &collectives() override { return own_->collectives; }

  // A copy of pageable memory may block until its stream is idle, so the stream is drained first.
  void write(int64_t offset, std::span<const std::byte> data) override {
    own_->streams.drain();
    if (!data.empty())
      driver().cuMemcpyHtoDAsync(at(offset), data.data(), data.size(), compute());
    own_->streams.drain();
  }
  void read(int64_t offset, std::span<std::byte> data) override {
    own_->streams.drain();
    if (!data.empty())
      driver().cuMemcpyDtoHAsync(data.data(), at(offset), data.size(), compute());
    own_->streams.drain();
  }
  void fill(const fb::Span &span, std::byte value) override {
    if (span.bytes() > 0)
      driver().cuMemsetD8Async(at(span.offset()), static_cast<uint8_t>(value), span.bytes(),
                               compute());
    // The span may include the staging buffer, which the Copy stream writes without waiting for
    // Compute.
    own_->streams.drain();
  }
  void writeOffloaded(int64_t offset, std::span<const std::byte> data) override {
    own_->streams.drain();
    std::ranges::copy(data, own_->offload.at(offset));
  }
  void readOffloaded(int64_t offset, std::span<std::byte> data) override {
    own_->streams.drain();
    std::copy_n(own_->offload.at(offset), data.size(), data.begin());
  }

  int runsAhead() const override { return 1; }
  void upload(std::span<const fb::Span> spans, Filler fill) override {
    issue([&] { own_->staging.upload(spans, fill); });
  }
  void requestDownload(std::span<const fb::Span> spans) override {
    issue([&] { own_->staging.requestDownload(spans); });
  }
  void finishDownload(Reader read) override { own_->staging.finishDownload(read); }
  void requestCondition(const fb::Span &span) override {
    issue([&] { own_->staging.requestCondition(span); });
  }
  int64_t awaitCondition(const fb::Span &span) override {
    return own_->staging.awaitCondition(span);
  }
  void storeCounter(int64_t offset, int64_t value) override {
    issue([&] {
      driver().cuMemsetD32Async(at(offset), static_cast<uint32_t>(value), 1, compute());
      driver().cuMemsetD32Async(at(offset + 4), static_cast<uint32_t>(value >> 32), 1, compute());
    });
  }

  void runSegment(const void *key, FunctionRef<void()> commands) override {
    issue([&] {
      own_->streams.runSegment(key, [&] {
        commands();
        label("");
      });
    });
  }
  void label(const std::string &module) override {
    if (module == module_)
      return;
    if (!module_.empty())
      nvtxRangePop();
    module_ = module;
    if (!module_.empty())
      nvtxRangePushA(module_.c_str());
  }
  void launch(const fb::LaunchT &launch, fb::Stream stream) override {
    own_->kernels.run(launch, own_->streams.use(stream));
  }
  void copy(const fb::CopyT &copy, fb::Stream stream) override {
    // The driver's copies must not overlap, so sides that do go in pieces, from the safe end.
    const int64_t source = copy.source.offset(), target = copy.target.offset();
    const int64_t total = source == target ? 0 : copy.source.bytes();
    for (int64_t done = 0; done < total;) {
      const int64_t bytes = std::min(total - done, std::abs(target - source));
      const int64_t start = target < source ? done : total - done - bytes;
      driver().cuMemcpyDtoDAsync(at(target + start), at(source + start), bytes,
                                 own_->streams.use(stream));
      done += bytes;
    }
  }
  void swapIn(const fb::SwapInT &swapIn, fb::Stream stream) override {
    driver().cuMemcpyHtoDAsync(at(swapIn.target.offset()), own_->offload.at(swapIn.source.offset()),
                               swapIn.target.bytes(), own_->streams.use(stream));
  }
  void swapOut(const fb::SwapOutT &swapOut, fb::Stream stream) override {
    driver().cuMemcpyDtoHAsync(own_->offload.at(swapOut.target.offset()),
                               at(swapOut.source.offset()), swapOut.source.bytes(),
                               own_->streams.use(stream));
  }
  void signal(int event, fb::Stream stream) override { own_->streams.signal(event, stream); }
  void wait(int event, fb::Stream stream) override { own_->streams.wait(event, stream); }

  void beginTiming() override { own_->clock.emplace(own_->streams); }
  void markTime(fb::Stream stream) override { own_->clock->mark(stream); }
  std::vector<double> endTiming() override {
    std::vector<double> seconds = own_->clock->read();
    own_->clock.reset();
    return seconds;
  }

private:
  CUdeviceptr at(int64_t offset) { return addressOf(arena() + offset); }
  CUstream compute() const { return own_->streams.compute(); }

  /// Any call that adds work blocks once the GPU's queue is full, and NCCL's block to connect.
  void issue(FunctionRef<void()> calls) {
    if (ranks_.size() == 1)
      return calls();
    watchdog_.watch("a call to the GPU", calls);
  }

  void watch(Stopwatch &waited) const {
    if (ranks_.size() == 1)
      return;
    ranks_.checkPeers();
    own_->collectives.checkHealth();
    if (waited.elapsed() > timeout_)
      throw Stalled();
  }

  Group &ranks_;
  Seconds timeout_;
  Watchdog watchdog_;
  std::unique_ptr<Resources> own_;
  mutable int64_t peakBytes_ = 0;
  /// That of the open NVTX range, or empty.
  std::string module_;
};

} // namespace

std::unique_ptr<Device> openDevice(const fb::PlanT &plan, const std::string &path, Group &ranks) {
  auto device = std::make_unique<CudaDevice>(plan, path, ranks);
  device->prepare(plan, path);
  return device;
}

} // namespace dtc::cuda
