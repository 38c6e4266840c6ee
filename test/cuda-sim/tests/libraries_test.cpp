// cuBLASLt and cuDNN.
#include "test/cuda-sim/tests/device_test.h"

#include <cublasLt.h>
#include <cudnn.h>

#include <numeric>

namespace cudasim {
namespace {

using testing::ElementsAre;

constexpr float kOne = 1, kZero = 0;

/// D[2, 2] = op(A) B[3, 2], in column order. A holds 1 to 6, and B picks and sums its columns.
class Matmul : public DeviceTest {
protected:
  Matmul() {
    OK(cublasLtCreate(&library));
    OK(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  }

  static cublasLtMatrixLayout_t layout(uint64_t rows, uint64_t columns, int64_t leading) {
    cublasLtMatrixLayout_t result = nullptr;
    OK(cublasLtMatrixLayoutCreate(&result, CUDA_R_32F, rows, columns, leading));
    return result;
  }

  template <typename T>
  cublasStatus_t set(cublasLtMatmulDescAttributes_t attribute, T value) {
    return cublasLtMatmulDescSetAttribute(description, attribute, &value, sizeof value);
  }

  cublasStatus_t multiply(cublasLtMatrixLayout_t aLayout,
                          const cublasLtMatmulAlgo_t *algorithm = nullptr) {
    return cublasLtMatmul(library, description, &kOne, pointer(a), aLayout, pointer(b),
                          layout(3, 2, 3), &kZero, pointer(d), layout(2, 2, 2), pointer(d),
                          layout(2, 2, 2), algorithm, nullptr, 0, stream);
  }

  cublasLtHandle_t library = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  CUdeviceptr a = upload<float>({1, 2, 3, 4, 5, 6}), b = upload<float>({1, 0, 0, 0, 1, 1}),
              d = allocate(16);
};

TEST_F(Matmul, MultipliesTransposesAndAddsABias) {
  OK(multiply(layout(2, 3, 2)));
  EXPECT_THAT(download<float>(d, 4), ElementsAre(1, 2, 8, 10));
  OK(set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T));
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
  OK(set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, upload<float>({10, 20})));
  OK(multiply(layout(3, 2, 3)));
  EXPECT_THAT(download<float>(d, 4), ElementsAre(11, 24, 15, 31));
}

TEST_F(Matmul, GeluStoresItsInputForItsGradient) {
  using testing::FloatNear;
  using testing::Pointwise;
  const CUdeviceptr inputs = upload(std::vector<float>(10));
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_GELU_AUX));
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, inputs));
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{2}));
  EXPECT_REFUSED(multiply(layout(2, 3, 2)), CUBLAS_STATUS_INVALID_VALUE, "a multiple of 8");
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{8}));
  OK(multiply(layout(2, 3, 2)));
  EXPECT_THAT(download<float>(inputs, 10), ElementsAre(1, 2, 0, 0, 0, 0, 0, 0, 8, 10));
  EXPECT_THAT(download<float>(d, 4), Pointwise(FloatNear(1e-5), {0.84119F, 1.95460F, 8.F, 10.F}));

  // The slopes at 1 and 2 are 1.08296 and 1.08610.
  OK(set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DGELU));
  OK(multiply(layout(2, 3, 2)));
  EXPECT_THAT(download<float>(d, 4), Pointwise(FloatNear(1e-5), {1.08296F, 2.17220F, 8.F, 10.F}));
}

TEST_F(Matmul, ABatchOfLargerMatricesSharesB) {
  // A[9, 1] holds 0 to 8 and then 9 to 17, and B[1, 5] holds 1 to 5.
  std::vector<float> counting(18);
  std::iota(counting.begin(), counting.end(), 0);
  auto batched = [](uint64_t rows, uint64_t columns, int64_t stride) {
    cublasLtMatrixLayout_t result = layout(rows, columns, rows);
    int32_t batch = 2;
    OK(cublasLtMatrixLayoutSetAttribute(result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                        sizeof batch));
    OK(cublasLtMatrixLayoutSetAttribute(result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                        &stride, sizeof stride));
    return result;
  };
  a = upload(counting);
  b = upload<float>({1, 2, 3, 4, 5});
  d = allocate(90 * sizeof(float));
  auto multiplyInto = [&](cublasLtMatrixLayout_t output) {
    return cublasLtMatmul(library, description, &kOne, pointer(a), batched(9, 1, 9), pointer(b),
                          batched(1, 5, 0), &kZero, pointer(d), output, pointer(d), output, nullptr,
                          nullptr, 0, stream);
  };
  EXPECT_REFUSED(multiplyInto(batched(9, 5, 44)), CUBLAS_STATUS_INVALID_VALUE, "overlap");
  OK(multiplyInto(batched(9, 5, 45)));
  std::vector<float> products = download<float>(d, 90);
  for (int i = 0; i < 90; ++i)
    EXPECT_EQ(products[i], (i / 45 * 9 + i % 9) * (i % 45 / 9 + 1));
}

TEST_F(Matmul, Tf32KeepsTenBits) {
  a = upload<float>({1 + 0x1p-10F, 1 + 0x1p-12F, 0, 0, 0, 0});
  OK(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F_FAST_TF32, CUDA_R_32F));
  OK(multiply(layout(2, 3, 2)));
  EXPECT_THAT(download<float>(d, 2), ElementsAre(1 + 0x1p-10F, 1));
}

TEST_F(Matmul, AWrongLeadingDimensionFails) {
  EXPECT_REFUSED(multiply(layout(2, 3, 1)), CUBLAS_STATUS_INVALID_VALUE,
                 "the leading dimension of A is 1");
  OK(multiply(layout(2, 3, 3)));
  EXPECT_REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS, "A, 32 bytes");
}

TEST_F(Matmul, ShapesAttributesAlignmentAndWorkspaceAreChecked) {
  EXPECT_REFUSED(multiply(layout(3, 2, 3)), CUBLAS_STATUS_INVALID_VALUE, "do not match");
  EXPECT_REFUSED(set(CUBLASLT_MATMUL_DESC_TRANSA, int64_t{}), CUBLAS_STATUS_INVALID_VALUE,
                 "takes 4 bytes");

  cublasLtMatmulPreference_t preference = nullptr;
  cublasLtMatmulHeuristicResult_t result;
  uint64_t workspace = 256;
  int count = 0;
  OK(cublasLtMatmulPreferenceCreate(&preference));
  OK(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                          &workspace, sizeof workspace));
  OK(cublasLtMatmulAlgoGetHeuristic(library, description, layout(2, 3, 2), layout(3, 2, 3),
                                    layout(2, 2, 2), layout(2, 2, 2), preference, 1, &result,
                                    &count));
  EXPECT_REFUSED(multiply(layout(2, 3, 2), &result.algo), CUBLAS_STATUS_INVALID_VALUE,
                 "the workspace has 0 bytes");
  a += 16;
  EXPECT_REFUSED(multiply(layout(2, 3, 2), &result.algo), CUBLAS_STATUS_NOT_SUPPORTED,
                 "a multiple of 256");
}

/// One row of three values, padded by one, under a filter of two at stride two.
class Convolution : public DeviceTest {
protected:
  Convolution() {
    OK(cudnnCreate(&library));
    OK(cudnnSetStream(library, stream));
    OK(cudnnCreateFilterDescriptor(&filter));
    OK(cudnnSetFilterNdDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4,
                                  std::array{1, 1, 1, 2}.data()));
    OK(cudnnCreateConvolutionDescriptor(&description));
    OK(cudnnSetConvolutionNdDescriptor(description, 2, std::array{0, 1}.data(),
                                       std::array{1, 2}.data(), std::array{1, 1}.data(),
                                       CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
  }

  static cudnnTensorDescriptor_t row(int size) {
    cudnnTensorDescriptor_t result = nullptr;
    OK(cudnnCreateTensorDescriptor(&result));
    OK(cudnnSetTensorNdDescriptor(result, CUDNN_DATA_FLOAT, 4, std::array{1, 1, 1, size}.data(),
                                  std::array{size, size, size, 1}.data()));
    return result;
  }

  cudnnStatus_t forward(int outputSize, size_t workspaceBytes) {
    return cudnnConvolutionForward(library, &kOne, row(3), pointer(x), filter, pointer(w),
                                   description, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                   workspace, workspaceBytes, &kZero, row(outputSize),
                                   pointer(out));
  }

  cudnnHandle_t library = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t description = nullptr;
  CUdeviceptr x = upload<float>({1, 2, 3}), w = upload<float>({10, 1}), dy = upload<float>({5, 7}),
              out = allocate(12);
  void *workspace = pointer(allocate(4096));
};

TEST_F(Convolution, ComputesTheOutputAndBothGradients) {
  OK(forward(2, 4096));
  EXPECT_THAT(download<float>(out, 2), ElementsAre(1, 23));
  OK(cudnnConvolutionBackwardData(library, &kOne, filter, pointer(w), row(2), pointer(dy),
                                  description, CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, workspace, 4096,
                                  &kZero, row(3), pointer(out)));
  EXPECT_THAT(download<float>(out, 3), ElementsAre(5, 70, 7));
  OK(cudnnConvolutionBackwardFilter(library, &kOne, row(3), pointer(x), row(2), pointer(dy),
                                    description, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, workspace,
                                    4096, &kZero, filter, pointer(out)));
  EXPECT_THAT(download<float>(out, 2), ElementsAre(14, 26));
}

TEST_F(Convolution, OnlyFmaMathKeepsAllBits) {
  x = upload<float>({1 + 0x1p-12F, 0, 0});
  OK(forward(2, 4096));
  EXPECT_THAT(download<float>(out, 1), ElementsAre(1));
  OK(cudnnSetConvolutionMathType(description, CUDNN_FMA_MATH));
  OK(forward(2, 4096));
  EXPECT_THAT(download<float>(out, 1), ElementsAre(1 + 0x1p-12F));
}

TEST_F(Convolution, TheShapeAndWorkspaceAreChecked) {
  EXPECT_REFUSED(forward(3, 4096), CUDNN_STATUS_BAD_PARAM, "should be [1, 1, 1, 2]");
  EXPECT_REFUSED(forward(2, 4095), CUDNN_STATUS_BAD_PARAM, "the algorithm needs 4096");
}

} // namespace
} // namespace cudasim
