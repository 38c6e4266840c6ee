#include "runtime/device/cpu/attention/kernel.h"

#include "runtime/device/cpu/attention/head.h"
#include "runtime/plan/attention.h"

#include <memory>

namespace dtc::cpu {
namespace {

/// About two microseconds of one core: less is not worth handing to another thread.
constexpr int64_t kLeastTaskFlops = 150'000;

HeadFunction *headFunctionFor(const fb::TargetT &target) {
  auto has = [&](auto... features) {
    return ((std::ranges::find(target.features, features) != target.features.end()) && ...);
  };
  if (has("avx512f", "avx512bw", "avx512dq", "avx512vl", "fma"))
    return attendWithAvx512;
  return has("avx2", "fma", "f16c") ? attendWithAvx2 : attendWithSse;
}

/// A work item is a block of a head's queries, or a whole head for the gradients.
class AttentionKernel final : public Kernel {
public:
  AttentionKernel(const fb::AttentionT &attention, const fb::TargetT &target)
      : attention_(attention), attend_(headFunctionFor(target)),
        head_{shapeOf(attention, /*isCuda=*/false), static_cast<float>(attention.scale),
              attention.dropout},
        buffers_(head_.shape.buffers()), heads_(TensorSpec{.shape = attention.batch}.elements()) {}

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    const int64_t blocks = attention_.gradient ? 1 : head_.queryBlocks();
    const int64_t items = heads_ * blocks;
    const int64_t tasks = std::clamp<int64_t>(heads_ * head_.shape.flops() / kLeastTaskFlops, 1,
                                              std::min<int64_t>(pool.threads(), items));
    float *scratch = scratchOf(tasks * head_.scratchFloats());
    // Each takes several items at a time, since neighbours share lines of the cache.
    const int64_t bite = std::max<int64_t>(items / (tasks * 2 * kTasksPerThread), 1);
    for (const auto &call : launch.calls) {
      std::atomic<int64_t> next = 0;
      pool.run(static_cast<int>(tasks), [&](int task) {
        for (int64_t first = 0; (first = next.fetch_add(bite)) < items;)
          for (int64_t item = first; item < std::min(first + bite, items); ++item)
            attend_(headAt(*call, arena, item / blocks), item % blocks,
                    scratch + task * head_.scratchFloats());
      });
    }
  }

private:
  /// All the kernels of a rank share it.
  static float *scratchOf(int64_t floats) {
    struct alignas(Head::kLanes * sizeof(float)) Line {
      std::array<float, Head::kLanes> floats;
    };
    thread_local std::vector<Line> lines;
    lines.resize(std::max<size_t>(lines.size(), floats / Head::kLanes));
    return reinterpret_cast<float *>(lines.data());
  }

  Head headAt(const fb::CallT &call, std::byte *arena, int64_t index) const {
    Head head = head_;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const fb::MatrixLayoutT &layout = *attention_.layouts[i];
      const DType dtype = buffers_[i].dtype;
      head.matrices[buffers_[i].role] = {arena + call.buffers[i].offset() +
                                             startOf(layout, attention_.batch, index) *
                                                 bytesOf(dtype),
                                         dtype, layout.row_stride, layout.column_stride};
    }
    return head;
  }

  const fb::AttentionT &attention_;
  HeadFunction *attend_;
  /// Without its addresses.
  Head head_;
  std::vector<AttentionBuffer> buffers_;
  int64_t heads_;
};

} // namespace

std::unique_ptr<Kernel> makeAttentionKernel(const fb::AttentionT &attention,
                                            const fb::TargetT &target) {
  return std::make_unique<AttentionKernel>(attention, target);
}

} // namespace dtc::cpu
