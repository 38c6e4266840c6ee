#include "runtime/device/cuda/attention.h"

#include "formats/plan/attention.h"
#include "runtime/device/cuda/cudnn_graph.h"

#include <numeric>

namespace dtc::cuda {
namespace {

namespace fe = cudnn_frontend;
using enum AttentionBuffer::Role;

/// Older ones fault in a CUDA graph, or are not deterministic on every GPU.
constexpr size_t kOldestVersion = 91801;
constexpr std::string_view kWayOut = "compile with --set train.fused_attention=false";

std::string formatVersion(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

/// How much of the last two dimensions of the batch one call of cuDNN covers.
struct Turn {
  int64_t examples, heads;
};

class AttentionKernel final : public Kernel {
public:
  AttentionKernel(const CudnnDevice &device, const fb::AttentionT &attention, const Memory &memory)
      : device_(device), attention_(attention), shape_(shapeOf(attention, fb::TargetKind::Cuda)),
        buffers_(shape_.buffers()), heads_(TensorSpec{.shape = attention.batch}.elements()),
        arena_(memory.arena) {
    if (const size_t version = dnn().cudnnGetVersion.unchecked(); version < kOldestVersion)
      throw RunError("attention needs cuDNN {}, but this is {}; install a newer one, or {}",
                     formatVersion(kOldestVersion), formatVersion(version), kWayOut);
  }

  /// The deterministic gradient stores the scores' gradients, so the scratch memory decides how
  /// many heads go at once.
  void prepare(const fb::LaunchT &launch) override {
    for (const auto &invocation : launch.invocations) {
      const int64_t scratch = invocation->buffers.back().bytes();
      if (graph_ && scratch >= scratchBytes_)
        continue;
      scratchBytes_ = scratch;
      turn_ = largestTurn();
      describe(graph_.emplace(device_, attention_.dtype));
      if (const std::optional<std::string> refusal = graph_->build(scratchBytes_))
        throw RunError("cuDNN has no kernel for attention of {} queries and {} keys of width {} on "
                       "sm_{} ({}); compile for that GPU, check that NVRTC is installed, or {}",
                       shape_.queries, shape_.keys, shape_.keyWidth, device_.capability, *refusal,
                       kWayOut);
    }
  }

  void run(const fb::LaunchT &launch, CUstream /*stream*/) override {
    std::vector<void *> addresses(buffers_.size());
    for (const auto &invocation : launch.invocations)
      for (int64_t head = 0; head < heads_; head += turn_.examples * turn_.heads) {
        for (size_t i = 0; i < buffers_.size(); ++i)
          addresses[i] = arena_ + invocation->buffers[shape_.slotOf(i, buffers_.size())].offset() +
                         offsetOf(i, head);
        graph_->run(addresses, arena_ + invocation->buffers.back().offset());
      }
  }

private:
  /// Of those that divide the batch, keep groups together, and fit the scratch memory.
  Turn largestTurn() const {
    std::vector<int64_t> batch = {1, 1};
    batch.insert(batch.end(), attention_.batch.begin(), attention_.batch.end());
    const int64_t examples = batch[batch.size() - 2], heads = batch.back();
    const int64_t each = shape_.cudnnScratchPerHead(device_.isDeterministic);
    const int64_t most = each > 0 ? scratchBytes_ / each : heads_;
    auto largestDivisor = [](int64_t number, int64_t limit) {
      int64_t divisor = std::clamp<int64_t>(limit, 1, number);
      while (number % divisor != 0)
        --divisor;
      return divisor;
    };
    if (most >= heads)
      return {largestDivisor(examples, most / heads), heads};
    return {1, shape_.group * largestDivisor(heads / shape_.group, most / shape_.group)};
  }

  /// In bytes, where a buffer has the matrix of this head, counting through the whole batch.
  int64_t offsetOf(size_t index, int64_t head) const {
    const AttentionBuffer &buffer = buffers_[index];
    return bytesOf(buffer.dtype) * startOf(*attention_.layouts[index],
                                           shape_.batchOf(buffer, attention_.batch),
                                           buffer.isSharedByGroup() ? head / shape_.group : head);
  }

  CudnnGraph::Layout layoutOf(size_t index) const {
    const AttentionBuffer &buffer = buffers_[index];
    const fb::MatrixLayoutT &matrix = *attention_.layouts[index];
    std::vector<int64_t> strides = {0, 0};
    strides.insert(strides.end(), matrix.batch_strides.begin(), matrix.batch_strides.end());
    strides.insert(strides.end(), {matrix.row_stride, 1});
    CudnnGraph::Layout layout = {
        toPlanType(buffer.dtype),
        {turn_.examples, buffer.isSharedByGroup() ? turn_.heads / shape_.group : turn_.heads,
         buffer.rows, buffer.columns},
        {strides.end() - 4, strides.end()}};
    // To cuDNN a dimension that repeats has the size 1, and it still wants the stride of a dense
    // one.
    int64_t extent = buffer.columns;
    for (size_t dim = 3; dim-- > 0;) {
      if (layout.strides[dim] == 0 || layout.sizes[dim] == 1) {
        layout.sizes[dim] = 1;
        layout.strides[dim] = extent;
      }
      extent = std::max(extent, layout.sizes[dim] * layout.strides[dim]);
    }
    for (int64_t head = 0; head < heads_; head += turn_.examples * turn_.heads)
      layout.alignment = std::gcd(layout.alignment, offsetOf(index, head));
    return layout;
  }

  void describe(CudnnGraph &graph) const {
    const size_t outputs = shape_.isGradient ? 3 : 2, inputs = buffers_.size() - outputs;
    std::array<CudnnGraph::Tensor, kRoles> x;
    for (size_t i = 0; i < inputs; ++i)
      x[buffers_[i].role] = graph.input(layoutOf(i));
    auto withMasks = [&](auto attributes) {
      attributes.set_attn_scale(static_cast<float>(attention_.scale));
      // cuDNN's left bound is the first key that is hidden.
      if (shape_.band.left)
        attributes.set_diagonal_band_left_bound(narrow(*shape_.band.left + 1));
      if (shape_.band.right)
        attributes.set_diagonal_band_right_bound(narrow(*shape_.band.right));
      if (x[kMask])
        attributes.set_bias(x[kMask]);
      return attributes;
    };
    // A rate of 1 keeps nothing, so any factor will do.
    const auto keptShare = static_cast<float>(attention_.dropout < 1 ? 1 - attention_.dropout : 1);

    std::vector<CudnnGraph::Tensor> results;
    if (shape_.isGradient) {
      auto attributes = withMasks(fe::graph::SDPA_backward_attributes());
      attributes.set_deterministic_algorithm(device_.isDeterministic);
      if (shape_.drops)
        attributes.set_dropout(x[kDropoutMask], CudnnGraph::number(1 / keptShare),
                               CudnnGraph::number(keptShare));
      // Blackwell's own deterministic kernel has no dropout, and the frontend would refuse. Asked
      // as for Ampere, it leaves the choice to cuDNN, which has Ampere's kernel for Blackwell too.
      if (shape_.drops && device_.isDeterministic && device_.capability / 10 == 10)
        graph->set_sm_version(80);
      std::ranges::copy(graph->sdpa_backward(x[kQuery], x[kKey], x[kValue], x[kOutput],
                                             x[kOfOutput], x[kStatistics], attributes),
                        std::back_inserter(results));
    } else {
      auto attributes = withMasks(fe::graph::SDPA_attributes());
      // The one form that takes everything here.
      attributes.set_generate_stats(true).set_implementation(
          fe::AttentionImplementation_t::COMPOSITE);
      if (shape_.drops)
        attributes.set_dropout(x[kDropoutMask], CudnnGraph::number(1 / keptShare));
      std::ranges::copy(graph->sdpa(x[kQuery], x[kKey], x[kValue], attributes),
                        std::back_inserter(results));
    }
    for (size_t i = 0; i < outputs; ++i)
      graph.output(results[i], layoutOf(inputs + i));
  }

  const CudnnDevice &device_;
  const fb::AttentionT &attention_;
  AttentionShape shape_;
  std::vector<AttentionBuffer> buffers_;
  /// Of the whole batch.
  int64_t heads_;
  std::byte *arena_;
  int64_t scratchBytes_ = 0;
  Turn turn_{};
  std::optional<CudnnGraph> graph_;
};

} // namespace

std::unique_ptr<Kernel> makeAttentionKernel(const CudnnDevice &device,
                                            const fb::AttentionT &attention, const Memory &memory) {
  return std::make_unique<AttentionKernel>(device, attention, memory);
}

} // namespace dtc::cuda
