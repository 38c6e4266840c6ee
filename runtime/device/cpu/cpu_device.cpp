#include "runtime/device/cpu/cpu_device.h"

#include "formats/plan/shard.h"
#include "runtime/comm/host_collectives.h"
#include "runtime/device/cpu/attention.h"
#include "runtime/device/cpu/convolution.h"
#include "runtime/device/cpu/decomposition.h"
#include "runtime/device/cpu/generated_code.h"
#include "runtime/device/cpu/host.h"
#include "runtime/device/cpu/mapped_memory.h"
#include "runtime/device/cpu/matmul.h"
#include "runtime/device/cpu/offload_file.h"
#include "runtime/device/cpu/streams.h"
#include "support/error.h"
#include "support/halves.h"
#include "support/text.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <fmt/format.h>

namespace dtc::cpu {
namespace {

class QueuedCollectives final : public Collectives {
public:
  QueuedCollectives(Group &ranks, const Mesh &mesh, std::byte *arena, Streams &streams)
      : collectives_(ranks, mesh), arena_(arena), streams_(streams) {}

  void run(const fb::CollectiveT &collective, std::byte * /*arena*/, fb::Stream stream) override {
    // A copy, since a loop may move the command's buffers before the stream gets here.
    auto work = [this, collective] {
      collectives_.run(collective, arena_, fb::Stream::Communication);
    };
    if (stream == fb::Stream::Communication)
      return streams_.enqueue(stream, std::move(work));
    // The ranks have room for one collective at a time.
    streams_.takeOver(fb::Stream::Communication);
    streams_.takeOver(stream);
    work();
  }

private:
  HostCollectives collectives_;
  std::byte *arena_;
  Streams &streams_;
};

class CpuDevice final : public Device {
public:
  CpuDevice(const fb::PlanT &plan, const std::string &path, Group &ranks, int threads,
            bool dedicated, const std::string &offloadFolder)
      : arena_(plan.arena_bytes), pool_(threads, dedicated),
        collectives_(ranks, Mesh::of(plan), arena_.start(), streams_) {
    if (!arena_.start())
      throw RunError("{}: cannot allocate the plan's {}", path, formatBytes(plan.arena_bytes));
    if (plan.offloaded_bytes > 0)
      offload_.emplace(offloadFolder, plan.offloaded_bytes);
    for (const auto &kernel : plan.kernels)
      kernels_.push_back(prepare(*kernel, plan, path));
    // Touch every page now, so that a run that starts does not run out of memory later.
    fill({0, plan.arena_bytes}, std::byte{0});
  }

  std::string description() const override {
    return fmt::format("{}, {} thread{}", processorName(), pool_.threads(),
                       pool_.threads() == 1 ? "" : "s");
  }
  int64_t peakBytes() const override { return peakResidentBytes(); }
  std::byte *arena() override { return arena_.start(); }
  Collectives &collectives() override { return collectives_; }

  void write(int64_t offset, std::span<const std::byte> data) override {
    std::ranges::copy(data, arena() + offset);
  }
  void read(int64_t offset, std::span<std::byte> data) override {
    std::copy_n(arena() + offset, data.size(), data.begin());
  }
  void fill(const fb::Span &span, std::byte value) override {
    inParallel(span.bytes(), [&](int64_t begin, int64_t bytes) {
      std::fill_n(arena() + span.offset() + begin, bytes, value);
    });
  }
  void writeOffloaded(int64_t offset, std::span<const std::byte> data) override {
    offload_->write(offset, data);
  }
  void readOffloaded(int64_t offset, std::span<std::byte> data) override {
    offload_->read(offset, data);
  }
  void storeCounter(int64_t offset, int64_t value) override {
    write(offset, std::as_bytes(std::span(&value, 1)));
  }

  int runsAhead() const override { return 0; }
  void upload(std::span<const fb::Span> spans, Filler fill) override {
    for (size_t i = 0; i < spans.size(); ++i)
      fill(i, arena() + spans[i].offset());
  }
  // No run begins before the download is finished, so the results can stay where they are.
  void requestDownload(std::span<const fb::Span> spans) override {
    requested_.assign(spans.begin(), spans.end());
  }
  void finishDownload(Reader read) override {
    for (size_t i = 0; i < requested_.size(); ++i)
      read(i, arena() + requested_[i].offset());
  }

  void requestCondition(const fb::Span & /*span*/) override {}
  int64_t awaitCondition(const fb::Span &span) override {
    int64_t value = 0;
    read(span.offset(), std::as_writable_bytes(std::span(&value, 1)).first(span.bytes()));
    return value;
  }

  void runSegment(const void * /*key*/, FunctionRef<void()> commands) override {
    try {
      commands();
      streams_.join();
    } catch (...) {
      streams_.abandon();
      throw;
    }
  }
  void label(const std::string & /*module*/) override {}
  void launch(const fb::LaunchT &launch, fb::Stream stream) override {
    streams_.takeOver(stream);
    kernels_[launch.kernel]->run(launch, arena(), pool_);
  }
  void copy(const fb::CopyT &copy, fb::Stream stream) override {
    streams_.takeOver(stream);
    const std::byte *source = arena() + copy.source.offset();
    std::byte *target = arena() + copy.target.offset();
    if (std::abs(target - source) < copy.source.bytes())
      std::memmove(target, source, copy.source.bytes());
    else
      inParallel(copy.source.bytes(), [&](int64_t begin, int64_t bytes) {
        std::memcpy(target + begin, source + begin, bytes);
      });
  }
  void swapIn(const fb::SwapInT &swapIn, fb::Stream stream) override {
    streams_.enqueue(
        stream, [this, swapIn] { readOffloaded(swapIn.source.offset(), bytesAt(swapIn.target)); });
  }
  void swapOut(const fb::SwapOutT &swapOut, fb::Stream stream) override {
    streams_.enqueue(stream, [this, swapOut] {
      writeOffloaded(swapOut.target.offset(), bytesAt(swapOut.source));
    });
  }
  void signal(int event, fb::Stream stream) override { streams_.signal(event, stream); }
  void wait(int event, fb::Stream stream) override { streams_.wait(event, stream); }

  void beginTiming() override { timingStart_ = std::chrono::steady_clock::now(); }
  void markTime(fb::Stream stream) override {
    streams_.enqueue(stream, [this, &mark = marks_.emplace_back()] {
      mark = std::chrono::duration<double>(std::chrono::steady_clock::now() - timingStart_).count();
    });
  }
  std::vector<double> endTiming() override {
    const std::deque<double> marks = std::exchange(marks_, {});
    return {marks.begin(), marks.end()};
  }

private:
  std::span<std::byte> bytesAt(const fb::Buffer &buffer) {
    return {arena() + buffer.offset(), static_cast<size_t>(buffer.bytes())};
  }

  std::unique_ptr<Kernel> prepare(const fb::KernelT &kernel, const fb::PlanT &plan,
                                  const std::string &path) {
    if (const auto *matmul = kernel.body.AsMatmul()) {
      if (matmul->dtype != fb::DType::F32 && !isHalf(toDType(matmul->dtype)))
        throw InputError("{}: kernel '{}': the CPU multiplies no matrices of {}", path, kernel.name,
                         nameOf(toDType(matmul->dtype)));
      return makeMatmulKernel(*matmul, *plan.target);
    }
    if (const auto *convolution = kernel.body.AsBlockedConvolution())
      return makeConvolutionKernel(*convolution, *plan.target);
    if (const auto *attention = kernel.body.AsAttention())
      return makeAttentionKernel(*attention, *plan.target);
    if (const auto *decomposition = kernel.body.AsDecomposition())
      return makeDecompositionKernel(*decomposition);
    if (!code_)
      code_.emplace(plan.target->code, path);
    return code_->kernel(*kernel.body.AsGenerated());
  }

  void inParallel(int64_t bytes, FunctionRef<void(int64_t begin, int64_t bytes)> work) {
    constexpr int64_t kLeastTaskBytes = int64_t{64} << 10;
    const int64_t tasks = std::clamp<int64_t>(bytes / kLeastTaskBytes, 1, pool_.threads());
    pool_.run(static_cast<int>(tasks), [&](int task) {
      const int64_t begin = bytes * task / tasks;
      work(begin, bytes * (task + 1) / tasks - begin);
    });
  }

  MappedMemory arena_;
  std::optional<OffloadFile> offload_;
  ThreadPool pool_;
  std::chrono::steady_clock::time_point timingStart_;
  /// A deque, since the streams' threads write to its elements while it grows.
  std::deque<double> marks_;
  Streams streams_;
  QueuedCollectives collectives_;
  std::vector<fb::Span> requested_;
  std::optional<GeneratedCode> code_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

} // namespace

std::unique_ptr<Device> openDevice(const fb::PlanT &plan, const std::string &path, Group &ranks,
                                   std::optional<int> threads, const std::string &offloadFolder) {
  const HostShare share = HostShare::among(ranks);
  if (const auto missing = missingFeatures(plan.target->features); !missing.empty())
    throw InputError("{}: target: the plan was compiled for {}, and this processor lacks {}; "
                     "compile it on this host, or with --target for an older processor",
                     path, plan.target->architecture, fmt::join(missing, ", "));
  if (plan.arena_bytes > share.memoryBytes)
    throw RunError("{}: each rank needs {} of memory, but this host has {} for each", path,
                   formatBytes(plan.arena_bytes), formatBytes(share.memoryBytes));
  const int count = threads.value_or(std::max(share.cores, 1));
  return std::make_unique<CpuDevice>(plan, path, ranks, count, /*dedicated=*/count <= share.cores,
                                     offloadFolder);
}

} // namespace dtc::cpu
