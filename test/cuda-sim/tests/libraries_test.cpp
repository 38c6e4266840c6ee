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

/// The runtime's tests check what convolutions compute.
class Convolution : public DeviceTest {
protected:
  using Descriptor = cudnnBackendDescriptor_t;

  static Descriptor create(cudnnBackendDescriptorType_t kind) {
    Descriptor descriptor = nullptr;
    OK(cudnnBackendCreateDescriptor(kind, &descriptor));
    return descriptor;
  }

  template <typename T>
  static void set(Descriptor descriptor, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, std::initializer_list<T> values) {
    OK(cudnnBackendSetAttribute(descriptor, name, type, values.size(),
                                static_cast<const void *>(values.begin())));
  }

  /// Its size is its id too.
  static Descriptor row(int64_t size) {
    Descriptor tensor = create(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT});
    set<int64_t>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, {1, 1, 1, size});
    set<int64_t>(tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, {size, size, size, 1});
    set<int64_t>(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, {size});
    set<int64_t>(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, {4});
    OK(cudnnBackendFinalize(tensor));
    return tensor;
  }

  /// A row of five values, padded by one, under a filter of two at stride two.
  static cudnnStatus_t describeForward(int64_t outputSize) {
    Descriptor window = create(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT});
    set(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
        {CUDNN_CROSS_CORRELATION});
    set<int64_t>(window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, {2});
    for (auto name : {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS})
      set<int64_t>(window, name, CUDNN_TYPE_INT64, {0, 1});
    set<int64_t>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, {1, 2});
    set<int64_t>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, {1, 1});
    OK(cudnnBackendFinalize(window));

    constexpr auto kLink = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    Descriptor op = create(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, kLink, {row(5)});
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, kLink, {row(2)});
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, kLink, {row(outputSize)});
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, kLink, {window});
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, {kOne});
    set(op, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, {kZero});
    return cudnnBackendFinalize(op);
  }
};

TEST_F(Convolution, TheShapeIsChecked) {
  OK(describeForward(3));
  EXPECT_REFUSED(describeForward(4), CUDNN_STATUS_BAD_PARAM, "should be [1, 1, 1, 3]");
}

} // namespace
} // namespace cudasim
