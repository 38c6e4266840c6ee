#include "runtime/device/cpu/attention.h"

#include "formats/plan/attention.h"
#include "runtime/device/cpu/mapped_memory.h"
#include "runtime/device/cpu/vector/kernels.h"

#include <memory>

namespace dtc::cpu {
namespace {

/// About two microseconds of one core: less is not worth handing to another thread.
constexpr int64_t kLeastTaskFlops = 150'000;

/// A work item is a block of a head's queries, or a whole head for the gradients.
class AttentionKernel final : public Kernel {
public:
  AttentionKernel(const fb::AttentionT &attention, const fb::TargetT &target)
      : attention_(attention), kernels_(VectorKernels::of(target)),
        head_{shapeOf(attention, fb::TargetKind::Cpu), static_cast<float>(attention.scale),
              attention.dropout},
        buffers_(head_.shape.buffers()), heads_(TensorSpec{.shape = attention.batch}.elements()) {}

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    const int64_t blocks = attention_.gradient ? 1 : head_.queryBlocks();
    const int64_t items = heads_ * blocks;
    const int64_t tasks = std::clamp<int64_t>(heads_ * head_.shape.flops() / kLeastTaskFlops, 1,
                                              std::min<int64_t>(pool.threads(), items));
    float *scratch = scratchOf(tasks * head_.scratchFloats());
    for (const auto &invocation : launch.invocations)
      shareOut(pool, tasks, items, [&](int task, int64_t item) {
        kernels_.attend(headAt(*invocation, arena, item / blocks), item % blocks,
                        scratch + task * head_.scratchFloats());
      });
  }

private:
  Head headAt(const fb::InvocationT &invocation, std::byte *arena, int64_t index) const {
    Head head = head_;
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const fb::MatrixLayoutT &layout = *attention_.layouts[i];
      const DType dtype = buffers_[i].dtype;
      head.matrices[buffers_[i].role] = {
          arena + invocation.buffers[head.shape.slotOf(i, buffers_.size())].offset() +
              startOf(layout, attention_.batch, index) * bytesOf(dtype),
          dtype, layout.row_stride, layout.column_stride};
    }
    return head;
  }

  const fb::AttentionT &attention_;
  const VectorKernels &kernels_;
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
