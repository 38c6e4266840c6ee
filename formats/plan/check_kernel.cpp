#include "formats/plan/attention.h"
#include "formats/plan/checker.h"
#include "formats/plan/decomposition_scratch.h"
#include "formats/plan/matrix_layout.h"

#include <limits>

namespace dtc {
namespace {

class KernelChecker : PlanChecker {
public:
  KernelChecker(const fb::PlanT &plan, const std::string &path) : PlanChecker(plan, path) {}

  std::vector<int64_t> run(const fb::KernelT &kernel) {
    place_ = fmt::format("kernel '{}'", kernel.name);
    if (const auto *generated = kernel.body.AsGenerated())
      return bufferBytes(*generated);
    if (const auto *matmul = kernel.body.AsMatmul())
      return bufferBytes(*matmul);
    if (const auto *convolution = kernel.body.AsConvolution())
      return bufferBytes(*convolution);
    if (const auto *blocked = kernel.body.AsBlockedConvolution())
      return bufferBytes(*blocked);
    if (const auto *attention = kernel.body.AsAttention())
      return bufferBytes(*attention);
    if (const auto *decomposition = kernel.body.AsDecomposition())
      return bufferBytes(*decomposition);
    require(false, "its kind is unknown to this runtime");
    return {};
  }

private:
  /// Checks one operand's layout, and returns the bytes that its buffer needs.
  int64_t matrixBytes(const fb::MatmulT &matmul, const fb::MatrixLayoutT *layout, int64_t rows,
                      int64_t columns) const {
    require(layout != nullptr && layout->offset >= 0, "a matrix has no valid layout");
    require(isMatrixLayout(rows, columns, layout->row_stride, layout->column_stride),
            "a {} x {} matrix with strides {} and {} is neither row-major nor column-major", rows,
            columns, layout->row_stride, layout->column_stride);
    const bool isWide = matmul.wide && layout == matmul.c.get();
    return multiply(reach(*layout, matmul.batch, rows, columns),
                    elementBytes(isWide ? fb::DType::F32 : matmul.dtype));
  }

  // Each of these checks a kernel, and returns the least size of each of its buffers.

  std::vector<int64_t> bufferBytes(const fb::GeneratedT &generated) const {
    require(generated.grain > 0, "its grain is not positive");
    require(std::ranges::all_of(generated.touched, [](int64_t bytes) { return bytes >= 0; }),
            "it touches a negative number of bytes");
    if (!isCuda())
      return {};
    constexpr int64_t kMaxThreads = 1024, kMaxParameterBytes = 32764;
    require(generated.threads > 0 && generated.threads <= kMaxThreads && generated.blocks >= 0 &&
                generated.blocks <= std::numeric_limits<int32_t>::max(),
            "its blocks are too large, too many or empty");
    require(generated.buffers > 0 && generated.max_invocations > 0 &&
                multiply(generated.max_invocations, (generated.buffers + int64_t{2}) * 8) <=
                    kMaxParameterBytes,
            "its table of invocations is too large or empty");
    return std::vector<int64_t>(generated.buffers);
  }

  std::vector<int64_t> bufferBytes(const fb::MatmulT &matmul) const {
    std::vector bytes = {matrixBytes(matmul, matmul.a.get(), matmul.m, matmul.k),
                         matrixBytes(matmul, matmul.b.get(), matmul.k, matmul.n),
                         matrixBytes(matmul, matmul.c.get(), matmul.m, matmul.n)};
    require(isCuda() || !(matmul.tf32 || (matmul.bias && matmul.dtype != fb::DType::F32)),
            "it needs a GPU");
    require(!matmul.wide || elementBytes(matmul.dtype) == 2, "only 16-bit operands are widened");
    if (matmul.bias) {
      require(matmul.batch.empty() && matmul.k > 0 && matmul.c->column_stride == 1,
              "it cannot take a bias");
      bytes.insert(bytes.end() - 1,
                   multiply(matmul.n, elementBytes(matmul.wide ? fb::DType::F32 : matmul.dtype)));
    }
    if (matmul.addend) {
      require(matmul.k > 0 && (matmul.wide || matmul.dtype == fb::DType::F32),
              "it cannot take an addend");
      bytes.push_back(bytes.back());
    }
    if (matmul.activation != fb::Activation::None) {
      checkActivation(matmul);
      if (matmul.activation != fb::Activation::Relu)
        bytes.push_back(bytes.back());
    }
    return bytes;
  }

  void checkActivation(const fb::MatmulT &matmul) const {
    require(matmul.activation <= fb::Activation::MAX, "its activation is unknown to this runtime");
    const bool isGradient = matmul.activation == fb::Activation::GeluGradient;
    const fb::MatrixLayoutT &c = *matmul.c;
    require(isCuda() && elementBytes(matmul.dtype) == 2 && !matmul.wide && matmul.batch.empty() &&
                c.offset == 0 && c.row_stride == matmul.n && c.column_stride == 1 &&
                !(isGradient && matmul.bias),
            "it cannot take an activation");
    const bool exists = matmul.unfused >= 0 && matmul.unfused < std::ssize(plan_.kernels);
    const auto *unfused = exists ? plan_.kernels[matmul.unfused]->body.AsGenerated() : nullptr;
    require(unfused && unfused->blocks == 0 && unfused->buffers == 2 + isGradient,
            "kernel {} cannot apply its activation", matmul.unfused);
  }

  std::vector<int64_t> bufferBytes(const fb::ConvolutionT &convolution) const {
    using Kind = fb::ConvolutionKind;
    require(isCuda(), "it needs a GPU");
    require(convolution.kind <= Kind::MAX, "its kind is unknown to this runtime");
    const auto &x = convolution.x_shape, &w = convolution.w_shape, &y = convolution.y_shape;
    const size_t spatial = convolution.strides.size();
    require((spatial == 2 || spatial == 3) && convolution.padding.size() == spatial &&
                convolution.dilations.size() == spatial,
            "it has neither two nor three spatial dimensions");
    auto bytes = [&](const std::vector<int64_t> &shape) {
      const TensorSpec spec{.shape = shape};
      require(shape.size() == spatial + 2 && spec.isValid() && spec.elements() > 0,
              "a shape is empty, too large or of the wrong rank");
      return multiply(spec.elements(), elementBytes(convolution.dtype));
    };
    const int64_t xBytes = bytes(x), wBytes = bytes(w), yBytes = bytes(y);
    require(x[0] == y[0] && y[1] == w[0] && x[1] == multiply(w[1], convolution.groups) &&
                w[0] % convolution.groups == 0,
            "its batches, channels and groups do not fit together");
    for (size_t i = 0; i < spatial; ++i) {
      const int64_t stride = convolution.strides[i], dilation = convolution.dilations[i];
      int64_t room = x[i + 2] - 1 - multiply(w[i + 2] - 1, dilation);
      require(!__builtin_add_overflow(room, multiply(convolution.padding[i], 2), &room) &&
                  stride > 0 && dilation > 0 && room >= 0 && room / stride == y[i + 2] - 1,
              "its sizes, strides, padding and dilations do not fit together");
    }
    if (convolution.kind == Kind::Forward)
      return {xBytes, wBytes, yBytes};
    if (convolution.kind == Kind::InputGradient)
      return {yBytes, wBytes, xBytes};
    return {xBytes, yBytes, wBytes};
  }

  std::vector<int64_t> bufferBytes(const fb::AttentionT &attention) const {
    using enum fb::DType;
    require(attention.dtype == F16 || attention.dtype == BF16 ||
                (attention.dtype == F32 && !isCuda()),
            "it cannot attend in this type");
    const fb::DType mask = attention.mask.value_or(Bool);
    require((mask == Bool || mask == F16 || mask == BF16 || mask == F32) &&
                attention.dropout >= 0 && attention.dropout <= 1 &&
                (!isCuda() || (attention.mask.value_or(attention.dtype) == attention.dtype &&
                               !attention.positions && !attention.segments)),
            "it cannot take this mask or dropout");
    constexpr int64_t kFarthest = int64_t{1} << 48;
    for (const int64_t bound : {attention.right.value_or(0), attention.left.value_or(0)})
      require(bound > -kFarthest && bound < kFarthest, "a bound of its band is too far");
    require(attention.group == 1 || (isCuda() && attention.group > 1 && !attention.batch.empty() &&
                                     attention.batch.back() % attention.group == 0),
            "its heads do not form groups of {}", attention.group);
    require(attention.gradient || !attention.joined, "it has no gradients to join");
    std::vector<int64_t> work = attention.batch;
    work.insert(work.end(), {attention.queries, attention.keys,
                             std::max(attention.key_width, attention.value_width)});
    require(TensorSpec{.shape = work}.isValid() && std::ranges::min(work) > 0 &&
                std::min(attention.key_width, attention.value_width) > 0,
            "a size is empty or too large");
    const AttentionShape shape = shapeOf(attention, plan_.target->kind);
    const std::vector<AttentionBuffer> buffers = shape.buffers();
    require(attention.layouts.size() == buffers.size(), "it needs {} layouts", buffers.size());
    std::vector<int64_t> bytes(shape.slotOf(buffers.size() - 1, buffers.size()) + 1);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const AttentionBuffer &buffer = buffers[i];
      const fb::MatrixLayoutT &layout = *attention.layouts[i];
      require(!buffer.needsContiguousRows() || layout.column_stride == 1,
              "a matrix has no contiguous rows");
      const int64_t elements =
          reach(layout, shape.batchOf(buffer, attention.batch), buffer.rows, buffer.columns);
      int64_t &least = bytes[shape.slotOf(i, buffers.size())];
      least = std::max(least, multiply(elements, bytesOf(buffer.dtype)));
    }
    if (isCuda())
      bytes.push_back(1);
    return bytes;
  }

  std::vector<int64_t> bufferBytes(const fb::DecompositionT &decomposition) const {
    const int64_t size = decomposition.size;
    require(decomposition.kind <= fb::DecompositionKind::MAX,
            "its kind is unknown to this runtime");
    require(decomposition.dtype == fb::DType::F32 || decomposition.dtype == fb::DType::F64,
            "its matrices are neither f32 nor f64");
    require(decomposition.batch > 0 && size > 0 && size <= kLargestDecomposition,
            "its matrices are empty or too large");
    const int64_t row = multiply(decomposition.batch, size * elementBytes(decomposition.dtype));
    return {multiply(row, size), multiply(row, size + 2),
            isCuda() ? cusolverScratchBytes(size) : lapackScratchBytes(size)};
  }

  std::vector<int64_t> bufferBytes(const fb::BlockedConvolutionT &c) const {
    using enum fb::DType;
    using Numbers = std::vector<int64_t>;
    constexpr int64_t kLargest = int64_t{1} << 30, kLanes = 16;
    auto areAtLeast = [](const Numbers &numbers, int64_t least) {
      return numbers.size() == 3 && std::ranges::min(numbers) >= least &&
             std::ranges::max(numbers) <= kLargest;
    };
    require(!isCuda() && (c.dtype == F16 || c.dtype == BF16 || c.dtype == F32),
            "it needs a CPU, and a type of at most 32 bits");
    require(areAtLeast(c.input_sizes, 1) && areAtLeast(c.output_sizes, 1) &&
                areAtLeast(c.filter_sizes, 1) && areAtLeast(c.strides, 1) &&
                areAtLeast(c.dilations, 1) && areAtLeast(c.padding, -kLargest) &&
                areAtLeast({c.batch, c.groups, c.input_channels}, 1) &&
                areAtLeast({c.output_channels, c.panel - 1, 1}, 1) && c.panel % kLanes == 0 &&
                c.partial_sums >= 0 && !(c.wide && c.partial_sums > 0),
            "a size is empty or too large");
    require(c.winograd == 0 || c.winograd == 2 || c.winograd == 4,
            "Winograd's method has no tiles of its size");
    require(!c.winograd ||
                (c.filter_sizes == Numbers{1, 3, 3} && c.strides == Numbers(3, 1) &&
                 c.dilations == c.strides && c.input_sizes[0] == 1 && c.output_sizes[0] == 1),
            "it has no plain 3 x 3 filter for Winograd's method");
    auto bytes = [&](fb::DType dtype, Numbers shape, std::initializer_list<int64_t> more) {
      shape.insert(shape.end(), more);
      int64_t total = elementBytes(dtype);
      for (const int64_t size : shape)
        total = multiply(total, size);
      return total;
    };
    const int64_t x = bytes(c.dtype, c.input_sizes, {c.batch, c.groups, c.input_channels});
    const int64_t y =
        bytes(c.wide ? F32 : c.dtype, c.output_sizes, {c.batch, c.groups, c.output_channels});
    const int64_t filters =
        bytes(F32, c.winograd ? Numbers(2, c.winograd + 2) : c.filter_sizes,
              {c.groups, c.input_channels, (c.output_channels + c.panel - 1) / c.panel, c.panel});
    return c.partial_sums > 0 ? Numbers{x, y, multiply(filters, c.partial_sums)}
                              : Numbers{x, filters, y};
  }
};

} // namespace

std::vector<int64_t> checkKernel(const fb::PlanT &plan, const std::string &path,
                                 const fb::KernelT &kernel) {
  return KernelChecker(plan, path).run(kernel);
}

} // namespace dtc
