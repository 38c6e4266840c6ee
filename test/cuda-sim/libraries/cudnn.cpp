// The stand-in for cuDNN's convolutions.
#include "test/cuda-sim/libraries/cudnn.h"

#include "test/cuda-sim/libraries/convolution.h"

using namespace cudasim;
using namespace cudasim::dnn;

namespace {

struct Description {
  std::vector<int64_t> padding, strides, dilations;
  cudnnDataType_t compute = CUDNN_DATA_FLOAT;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

using Tensors = Handles<cudnnTensorDescriptor_t, StridedTensor, kBad>;
using Filters = Handles<cudnnFilterDescriptor_t, StridedTensor, kBad>;
using Descriptions = Handles<cudnnConvolutionDescriptor_t, Description, kBad>;

std::vector<int64_t> listOf(const int *values, int count, int least) {
  require(count >= 1 && count <= CUDNN_DIM_MAX, kUnsupported, "{} dimensions", count);
  for (int value : std::span(values, count))
    require(value >= least, kBad, "a size, stride, padding or dilation is {}", value);
  return {values, values + count};
}

struct Algorithm {
  int number;
  size_t workspaceBytes;
  bool deterministic;
};

/// The best first. As with the real library, the best may need too much memory or be unrepeatable.
std::span<const Algorithm> algorithmsFor(Convolution::Result result) {
  constexpr size_t kHuge = size_t{1} << 36, kSmall = 4096;
  static constexpr std::array<std::array<Algorithm, 3>, 3> kAlgorithms = {
      {{{{CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, kHuge, true},
         {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, kSmall, true},
         {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, 0, true}}},
       {{{CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING, kHuge, true},
         {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, 0, false},
         {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, kSmall, true}}},
       {{{CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING, kHuge, true},
         {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, 0, false},
         {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, kSmall, true}}}}};
  return kAlgorithms[result];
}

struct Problem : Convolution {
  Problem(Result result, cudnnHandle_t handle, cudnnTensorDescriptor_t xHandle,
          cudnnFilterDescriptor_t wHandle, cudnnTensorDescriptor_t yHandle,
          cudnnConvolutionDescriptor_t descriptionHandle)
      : Convolution{result, Tensors::get(xHandle), Filters::get(wHandle), Tensors::get(yHandle)},
        stream(Libraries::get(handle).stream) {
    gpu().checkContext();
    const Description &description = Descriptions::get(descriptionHandle);
    padding = description.padding;
    strides = description.strides;
    dilations = description.dilations;
    math = description.math;
    x.name = "x";
    w.name = "w";
    y.name = "y";
    checkShapes(description.groups);
    require(x.element == w.element && x.element == y.element, kBad, "the data types differ");
    require(description.compute == (isDouble() ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT),
            kUnsupported, "compute type {} does not go with the data", +description.compute);
  }

  void checkShapes(int groups) const {
    size_t rank = strides.size() + 2;
    require(rank == 4 || rank == 5, kUnsupported, "{} spatial dimensions", strides.size());
    require(x.sizes.size() == rank && w.sizes.size() == rank, kBad, "the ranks differ");
    require(x.sizes[1] == w.sizes[1] * groups && w.sizes[0] % groups == 0, kBad,
            "the channels do not match {} groups", groups);
    std::vector<int64_t> expected{x.sizes[0], w.sizes[0]};
    for (size_t dim = 0; dim < strides.size(); ++dim) {
      int64_t room =
          x.sizes[dim + 2] + 2 * padding[dim] - (w.sizes[dim + 2] - 1) * dilations[dim] - 1;
      expected.push_back(room < 0 ? 0 : room / strides[dim] + 1);
    }
    require(y.sizes == expected, kBad, "y is [{}], but should be [{}]", fmt::join(y.sizes, ", "),
            fmt::join(expected, ", "));
  }

  bool isDouble() const { return x.element == Element::F64; }

  const Algorithm &algorithm(int number) const {
    std::span algorithms = algorithmsFor(result);
    auto found = std::ranges::find(algorithms, number, &Algorithm::number);
    require(found != algorithms.end(), kUnsupported, "");
    return *found;
  }

  template <typename Performance>
  void list(int requested, int *returned, Performance *results) const {
    require(requested > 0, kBad, "no algorithms were requested");
    std::span algorithms = algorithmsFor(result);
    *returned = std::min<int>(requested, algorithms.size());
    for (const Algorithm &entry : algorithms.first(*returned))
      *results++ = {static_cast<decltype(results->algo)>(entry.number),
                    CUDNN_STATUS_SUCCESS,
                    -1,
                    entry.workspaceBytes,
                    entry.deterministic ? CUDNN_DETERMINISTIC : CUDNN_NON_DETERMINISTIC,
                    math};
  }

  void launch(const void *xData, const void *wData, const void *yData, int number,
              const void *workspace, size_t workspaceBytes, const void *alpha, const void *beta) {
    x.address = addressOf(xData);
    w.address = addressOf(wData);
    y.address = addressOf(yData);
    Range scratch{addressOf(workspace), workspaceBytes};
    const Algorithm &chosen = algorithm(number);
    require(scratch.bytes >= chosen.workspaceBytes, kBad,
            "the workspace has {} bytes, but the algorithm needs {}", scratch.bytes,
            chosen.workspaceBytes);
    for (const StridedTensor *tensor : {&x, &w, &y}) {
      require(tensor->address != 0 && tensor->address % bytesOf(tensor->element) == 0, kBad,
              "{} is null or misaligned", tensor->name);
      require(!tensor->range().overlaps(scratch), kBad, "the workspace overlaps {}", tensor->name);
      require(tensor == &output() || !tensor->range().overlaps(output().range()), kBad,
              "{} overlaps {}", output().name, tensor->name);
    }
    Stream::get(stream).enqueue([problem = std::make_shared<Problem>(*this), scratch, &chosen,
                                 alpha = readScale(alpha, isDouble()),
                                 beta = readScale(beta, isDouble())] {
      useWorkspace(scratch);
      // Only FMA math keeps f32 operands from the tensor cores.
      std::vector<double> values = problem->compute(problem->math != CUDNN_FMA_MATH);
      if (std::minstd_rand noise(std::random_device{}()); !chosen.deterministic)
        for (double &value : values)
          value *= 1 + 0x1p-23 * static_cast<double>(noise() % 2);
      problem->output().blendInto(values, alpha, beta);
      problem->output().write(values);
      return true;
    });
  }

  cudaStream_t stream;
  cudnnMathType_t math;
};

} // namespace

const char *cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
  case CUDNN_STATUS_SUCCESS:
    return "CUDNN_STATUS_SUCCESS";
  case kBad:
    return "CUDNN_STATUS_BAD_PARAM";
  case kUnsupported:
    return "CUDNN_STATUS_NOT_SUPPORTED";
  default:
    return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

void cudnnGetLastErrorString(char *message, size_t size) { std::fill_n(message, size, '\0'); }

size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
size_t cudnnGetVersion() { return gpu().settings.cudnnVersion; }

cudnnStatus_t cudnnCreate(cudnnHandle_t *library) {
  return call(__func__, [&] {
    gpu().checkContext();
    checkNoCaptureForbids();
    *library = Libraries::add({});
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t library) {
  return call(__func__, [&] {
    Libraries::remove(library);
    gpu().waitForAll();
  });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  return call(__func__, [&] {
    Stream::get(stream);
    Libraries::get(library).stream = stream;
  });
}

cudnnStatus_t cudnnGetStream(cudnnHandle_t library, cudaStream_t *stream) {
  return call(__func__, [&] { *stream = Libraries::get(library).stream; });
}

//===--- Descriptors ---===//

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor) {
  return call(__func__, [&] { *tensor = Tensors::add({}); });
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return call(__func__, [&] { Tensors::remove(tensor); });
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t handle, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  return call(__func__, [&] {
    StridedTensor tensor{"", elementOf(type), listOf(sizes, rank, 1), listOf(strides, rank, 1)};
    require(rank >= 3 && tensor.range().bytes / bytesOf(tensor.element) <= uint64_t{1} << 31,
            kUnsupported, "a tensor has at least 3 dimensions and at most 2^31 elements");
    Tensors::get(handle) = tensor;
  });
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter) {
  return call(__func__, [&] { *filter = Filters::add({}); });
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) {
  return call(__func__, [&] { Filters::remove(filter); });
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t handle, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
  return call(__func__, [&] {
    require(format == CUDNN_TENSOR_NCHW, kUnsupported, "only NCHW filters are simulated");
    StridedTensor filter{"", elementOf(type), listOf(sizes, rank, 1),
                         std::vector<int64_t>(rank, 1)};
    for (int dim = rank - 1; dim > 0; --dim)
      filter.strides[dim - 1] = filter.strides[dim] * filter.sizes[dim];
    Filters::get(handle) = filter;
  });
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *description) {
  return call(__func__, [&] { *description = Descriptions::add({}); });
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t description) {
  return call(__func__, [&] { Descriptions::remove(description); });
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t handle, int rank,
                                              const int padding[], const int strides[],
                                              const int dilations[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
  return call(__func__, [&] {
    require(mode == CUDNN_CROSS_CORRELATION, kUnsupported, "only cross-correlation is simulated");
    Description &description = Descriptions::get(handle);
    description.padding = listOf(padding, rank, 0);
    description.strides = listOf(strides, rank, 1);
    description.dilations = listOf(dilations, rank, 1);
    description.compute = compute;
  });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t description, int groups) {
  return call(__func__, [&] {
    require(groups >= 1, kBad, "there are {} groups", groups);
    Descriptions::get(description).groups = groups;
  });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t description,
                                          cudnnMathType_t math) {
  return call(__func__, [&] { Descriptions::get(description).math = math; });
}

//===--- The forward convolution ---===//

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t description, cudnnTensorDescriptor_t y, int requested,
    int *returned, cudnnConvolutionFwdAlgoPerf_t *results) {
  return call(__func__, [&] {
    Problem(Problem::Y, library, x, w, y, description).list(requested, returned, results);
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t description, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *bytes) {
  return call(__func__, [&] {
    *bytes = Problem(Problem::Y, library, x, w, y, description).algorithm(algorithm).workspaceBytes;
  });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t library, const void *alpha,
                                      cudnnTensorDescriptor_t x, const void *xData,
                                      cudnnFilterDescriptor_t w, const void *wData,
                                      cudnnConvolutionDescriptor_t description,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t workspaceBytes, const void *beta,
                                      cudnnTensorDescriptor_t y, void *yData) {
  return call(__func__, [&] {
    Problem(Problem::Y, library, x, w, y, description)
        .launch(xData, wData, yData, algorithm, workspace, workspaceBytes, alpha, beta);
  });
}

//===--- The gradient of the input ---===//

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t library, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t description, cudnnTensorDescriptor_t x, int requested,
    int *returned, cudnnConvolutionBwdDataAlgoPerf_t *results) {
  return call(__func__, [&] {
    Problem(Problem::X, library, x, w, y, description).list(requested, returned, results);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t library, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t description, cudnnTensorDescriptor_t x,
    cudnnConvolutionBwdDataAlgo_t algorithm, size_t *bytes) {
  return call(__func__, [&] {
    *bytes = Problem(Problem::X, library, x, w, y, description).algorithm(algorithm).workspaceBytes;
  });
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t library, const void *alpha,
                                           cudnnFilterDescriptor_t w, const void *wData,
                                           cudnnTensorDescriptor_t y, const void *yData,
                                           cudnnConvolutionDescriptor_t description,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void *workspace,
                                           size_t workspaceBytes, const void *beta,
                                           cudnnTensorDescriptor_t x, void *xData) {
  return call(__func__, [&] {
    Problem(Problem::X, library, x, w, y, description)
        .launch(xData, wData, yData, algorithm, workspace, workspaceBytes, alpha, beta);
  });
}

//===--- The gradient of the weight ---===//

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t description, cudnnFilterDescriptor_t w, int requested,
    int *returned, cudnnConvolutionBwdFilterAlgoPerf_t *results) {
  return call(__func__, [&] {
    Problem(Problem::W, library, x, w, y, description).list(requested, returned, results);
  });
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t library, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t description, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t *bytes) {
  return call(__func__, [&] {
    *bytes = Problem(Problem::W, library, x, w, y, description).algorithm(algorithm).workspaceBytes;
  });
}

cudnnStatus_t cudnnConvolutionBackwardFilter(
    cudnnHandle_t library, const void *alpha, cudnnTensorDescriptor_t x, const void *xData,
    cudnnTensorDescriptor_t y, const void *yData, cudnnConvolutionDescriptor_t description,
    cudnnConvolutionBwdFilterAlgo_t algorithm, void *workspace, size_t workspaceBytes,
    const void *beta, cudnnFilterDescriptor_t w, void *wData) {
  return call(__func__, [&] {
    Problem(Problem::W, library, x, w, y, description)
        .launch(xData, wData, yData, algorithm, workspace, workspaceBytes, alpha, beta);
  });
}
