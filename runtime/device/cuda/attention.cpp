// cuDNN fuses attention only if the graph has the very operations that it documents, including two
// multiplications by 1 that stand where dropout would.
#include "runtime/device/cuda/attention.h"

#include "runtime/device/cuda/cudnn_graph.h"
#include "runtime/plan/attention.h"

#include <optional>

namespace dtc::cuda {
namespace {

using Tensor = CudnnGraph::Tensor;
using Sizes = CudnnGraph::Sizes;
using enum AttentionBuffer::Role;

/// Older ones fault in a CUDA graph, or are not deterministic on every GPU.
constexpr size_t kOldestVersion = 91801;
constexpr std::string_view kWayOut = "or compile with --set train.fused_attention=false";

std::string lastError() {
  std::array<char, 512> text{};
  dnn().cudnnGetLastErrorString.unchecked(text.data(), text.size());
  return text.front() == '\0' ? "" : fmt::format(" ({})", text.data());
}

std::string formatVersion(size_t version) {
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

/// How many of the last two dimensions of the batch one call of cuDNN covers.
struct Group {
  int64_t examples, heads;
};

class Pattern {
public:
  Pattern(CudnnGraph &graph, const fb::AttentionT &attention, Group group)
      : graph_(graph), attention_(attention), group_(group), type_(dataTypeOf(attention.dtype)) {
    const std::vector<AttentionBuffer> buffers = shapeOf(attention, /*isCuda=*/true).buffers();
    for (size_t i = 0; i < buffers.size(); ++i)
      addBuffer(buffers[i], *attention.layouts[i]);
    attention.gradient ? addGradients() : addOutput();
  }

private:
  void addBuffer(const AttentionBuffer &buffer, const fb::MatrixLayoutT &layout) {
    Sizes sizes = sizesOf(buffer.rows, buffer.columns);
    const std::vector<int64_t> &batch = layout.batch_strides;
    const int64_t head = batch.empty() ? buffer.rows * layout.row_stride : batch.back();
    const int64_t example = batch.size() > 1
                                ? batch[batch.size() - 2]
                                : std::max(head * group_.heads, buffer.rows * layout.row_stride);
    Sizes strides = {example, head, layout.row_stride, 1};
    if (buffer.role == kKey || (buffer.role == kValue && attention_.gradient)) {
      std::swap(sizes[2], sizes[3]);
      std::swap(strides[2], strides[3]);
    }
    tensors_[buffer.role] =
        graph_.inMemory(buffer.role == kStatistics ? CUDNN_DATA_FLOAT : type_, sizes, strides);
  }

  Sizes sizesOf(int64_t rows, int64_t columns) const {
    return {group_.examples, group_.heads, rows, columns};
  }
  Tensor forEachScore(cudnnDataType_t type = CUDNN_DATA_FLOAT) {
    return graph_.passing(sizesOf(attention_.queries, attention_.keys), type);
  }
  Tensor forEachQuery() { return graph_.passing(sizesOf(attention_.queries, 1)); }
  Tensor map(cudnnPointwiseMode_t mode, std::initializer_list<Tensor> operands) {
    return graph_.map(mode, operands, graph_.passing(operands.begin()->sizes));
  }

  Tensor addScores(Tensor scale) {
    const Tensor scores =
        map(CUDNN_POINTWISE_MUL,
            {graph_.multiply(tensors_[kQuery], tensors_[kKey], forEachScore()), scale});
    if (!attention_.causal)
      return scores;
    auto indices = [&](int64_t axis) {
      return graph_.map(CUDNN_POINTWISE_GEN_INDEX, {scores}, forEachScore(CUDNN_DATA_INT32),
                        CUDNN_DATA_INT32, axis);
    };
    const Tensor isSeen = graph_.map(CUDNN_POINTWISE_CMP_GE, {indices(2), indices(3)},
                                     forEachScore(CUDNN_DATA_BOOLEAN), CUDNN_DATA_BOOLEAN);
    return map(CUDNN_POINTWISE_BINARY_SELECT,
               {scores, graph_.number(std::numeric_limits<float>::lowest()), isSeen});
  }

  void addOutput() {
    const Tensor scores = addScores(graph_.number(static_cast<float>(attention_.scale)));
    const Tensor top = graph_.reduce(CUDNN_REDUCE_TENSOR_MAX, scores, forEachQuery());
    const Tensor powers = map(CUDNN_POINTWISE_EXP, {map(CUDNN_POINTWISE_SUB, {scores, top})});
    const Tensor sum = graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, powers, forEachQuery());
    graph_.map(CUDNN_POINTWISE_ADD, {top, map(CUDNN_POINTWISE_LOG, {sum})}, tensors_[kStatistics]);
    const Tensor weights = graph_.map(CUDNN_POINTWISE_DIV, {powers, sum}, forEachScore(type_));
    graph_.multiply(weights, tensors_[kValue], tensors_[kOutput]);
  }

  // The last product goes straight into the queries' gradient. With an f32 tensor in between, cuDNN
  // would add to that atomically, in no fixed order.
  void addGradients() {
    constexpr auto kTimes = CUDNN_POINTWISE_MUL, kMinus = CUDNN_POINTWISE_SUB;
    const Tensor one = graph_.number(1),
                 scale = graph_.number(static_cast<float>(attention_.scale));
    const Tensor gradient = tensors_[kOfOutput], terms = map(kTimes, {gradient, tensors_[kOutput]});
    const Tensor mean =
        map(kTimes, {graph_.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, forEachQuery()), one});
    const Tensor weights =
        map(CUDNN_POINTWISE_EXP, {map(kMinus, {addScores(scale), tensors_[kStatistics]})});
    graph_.multiply(graph_.transpose(weights, type_), gradient, tensors_[kOfValue]);
    const Tensor ofWeights =
        map(kTimes, {graph_.multiply(gradient, tensors_[kValue], forEachScore()), one});
    const Tensor ofProducts =
        map(kTimes, {map(kTimes, {map(kMinus, {ofWeights, mean}), weights}), scale});
    graph_.multiply(graph_.transpose(ofProducts, type_), tensors_[kQuery], tensors_[kOfKey]);
    graph_.multiply(ofProducts, graph_.transpose(tensors_[kKey], CUDNN_DATA_FLOAT),
                    tensors_[kOfQuery]);
  }

  CudnnGraph &graph_;
  const fb::AttentionT &attention_;
  Group group_;
  cudnnDataType_t type_;
  std::array<Tensor, kRoles> tensors_;
};

class AttentionKernel final : public Kernel {
public:
  AttentionKernel(cudnnHandle_t handle, const fb::AttentionT &attention, const Memory &memory)
      : handle_(handle), attention_(attention), shape_(shapeOf(attention, /*isCuda=*/true)),
        arena_(memory.arena) {
    if (const size_t version = dnn().cudnnGetVersion.unchecked(); version < kOldestVersion)
      throw RunError("attention needs cuDNN {}, but this is {}; install a newer one, {}",
                     formatVersion(kOldestVersion), formatVersion(version), kWayOut);
  }

  /// The deterministic gradient stores the scores' gradients, so the scratch memory decides how
  /// many heads go at once.
  void prepare(const fb::LaunchT &launch) override {
    for (const auto &call : launch.calls) {
      const int64_t scratch = call->buffers.back().bytes();
      if (graph_ && scratch >= scratchBytes_)
        continue;
      scratchBytes_ = scratch;
      if (!std::ranges::any_of(groups(), [&](Group group) { return tryGroup(group); }))
        throw RunError(
            "cuDNN has no deterministic kernel for this attention{}; check that NVRTC is "
            "installed, {}",
            lastError(), kWayOut);
    }
  }

  void run(const fb::LaunchT &launch, CUstream /*stream*/) override {
    const std::vector<AttentionBuffer> buffers = shape_.buffers();
    const int64_t heads = TensorSpec{.shape = attention_.batch}.elements();
    std::vector<void *> addresses(buffers.size());
    for (const auto &call : launch.calls)
      for (int64_t first = 0; first < heads; first += headsAtOnce_) {
        for (size_t i = 0; i < buffers.size(); ++i)
          addresses[i] =
              arena_ + call->buffers[i].offset() +
              startOf(*attention_.layouts[i], attention_.batch, first) * bytesOf(buffers[i].dtype);
        graph_->run(addresses, arena_ + call->buffers.back().offset());
      }
  }

private:
  /// Those that divide the batch, the largest first.
  std::vector<Group> groups() const {
    std::vector<int64_t> batch = {1, 1};
    batch.insert(batch.end(), attention_.batch.begin(), attention_.batch.end());
    const int64_t examples = batch[batch.size() - 2], heads = batch.back();
    std::vector<Group> all;
    for (int64_t some = examples; some > 1; --some)
      if (examples % some == 0)
        all.push_back({some, heads});
    for (int64_t some = heads; some > 0; --some)
      if (heads % some == 0)
        all.push_back({1, some});
    return all;
  }

  bool tryGroup(Group group) {
    headsAtOnce_ = group.examples * group.heads;
    const bool isAll = headsAtOnce_ == TensorSpec{.shape = attention_.batch}.elements();
    if (headsAtOnce_ * shape_.cudnnScratchPerHead() > scratchBytes_ ||
        (!isAll && headsAtOnce_ * shape_.queries % AttentionShape::kCudnnQueryStep != 0))
      return false;
    const Pattern pattern(graph_.emplace(handle_), attention_, group);
    return graph_->chooseEngine(scratchBytes_);
  }

  cudnnHandle_t handle_;
  const fb::AttentionT &attention_;
  AttentionShape shape_;
  std::byte *arena_;
  int64_t scratchBytes_ = 0, headsAtOnce_ = 0;
  std::optional<CudnnGraph> graph_;
};

} // namespace

std::unique_ptr<Kernel> makeAttentionKernel(cudnnHandle_t handle, const fb::AttentionT &attention,
                                            const Memory &memory) {
  return std::make_unique<AttentionKernel>(handle, attention, memory);
}

} // namespace dtc::cuda
