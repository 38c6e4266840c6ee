// The stand-in for cuBLASLt.
#include "test/cuda-sim/device/handles.h"
#include "test/cuda-sim/device/stream.h"
#include "test/cuda-sim/libraries/elements.h"

#include <cublasLt.h>
#include <numbers>

using namespace cudasim;

namespace {

constexpr auto kInvalid = CUBLAS_STATUS_INVALID_VALUE, kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

struct Layout {
  cudaDataType type;
  uint64_t rows, columns;
  int64_t leadingDimension;
  int32_t order = CUBLASLT_ORDER_COL, batch = 1;
  int64_t batchStride = 0;
};

struct Description {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void *bias = nullptr, *auxiliary = nullptr;
  int64_t auxiliaryLeading = 0;
};

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductionSchemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<uint32_t, 4> alignments{256, 256, 256, 256};
};

/// What a cublasLtMatmulAlgo_t holds. It relies on all that the preference promised.
struct Algorithm {
  static constexpr uint64_t kMagic = 0x616C'676F'7269'7468;
  uint64_t magic = kMagic;
  Preference preference;
  uint32_t biasAlignment = 1, auxiliaryAlignment = 1;
  /// Its place in the heuristic's list. Each pretends to be faster than the one before, and from
  /// the third on they round otherwise, as another order of the sums would.
  int place = 0;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

struct Library {};
using Libraries = Handles<cublasLtHandle_t, Library, CUBLAS_STATUS_NOT_INITIALIZED>;
using Layouts = Handles<cublasLtMatrixLayout_t, Layout, kInvalid>;
using Descriptions = Handles<cublasLtMatmulDesc_t, Description, kInvalid>;
using Preferences = Handles<cublasLtMatmulPreference_t, Preference, kInvalid>;

template <typename Body>
cublasStatus_t call(const char *name, Body body) {
  return enter(name, CUBLAS_STATUS_EXECUTION_FAILED, body);
}

/// Sets the field that goes with the attribute.
template <typename Attribute, typename... Fields>
void setAttribute(Attribute attribute, const void *value, size_t bytes,
                  std::pair<Attribute, Fields *>... fields) {
  auto set = [&]<typename Field>(std::pair<Attribute, Field *> field) {
    if (field.first != attribute)
      return false;
    require(value && bytes == sizeof(Field), kInvalid, "attribute {} takes {} bytes, not {}",
            +attribute, sizeof(Field), bytes);
    std::memcpy(static_cast<void *>(field.second), value, bytes);
    return true;
  };
  require((set(fields) || ...), kUnsupported, "attribute {} is not simulated", +attribute);
}

Element elementOf(cudaDataType type) {
  switch (type) {
  case CUDA_R_16F:
    return Element::F16;
  case CUDA_R_16BF:
    return Element::BF16;
  case CUDA_R_32F:
    return Element::F32;
  case CUDA_R_64F:
    return Element::F64;
  default:
    refuse(kUnsupported, "data type {} is not simulated", +type);
  }
}

/// As [batch, columns, rows] of op(matrix).
StridedTensor tensorOf(const char *name, cublasLtMatrixLayout_t handle, int32_t operation) {
  const Layout &layout = Layouts::get(handle);
  constexpr uint64_t kLargest = std::numeric_limits<int32_t>::max();
  require(layout.order == CUBLASLT_ORDER_COL, kUnsupported, "only column order is simulated");
  require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, kUnsupported,
          "operation {} on {} is not simulated", operation, name);
  require(layout.leadingDimension >= std::max<int64_t>(layout.rows, 1), kInvalid,
          "the leading dimension of {} is {}, but it has {} rows", name, layout.leadingDimension,
          layout.rows);
  require(std::max<uint64_t>(layout.columns, layout.leadingDimension) <= kLargest, kUnsupported,
          "a dimension of {} does not fit 32 bits", name);
  require(layout.batch >= 1 && layout.batchStride >= 0, kInvalid,
          "{} has a batch of {} with stride {}", name, layout.batch, layout.batchStride);
  StridedTensor tensor{
      name,
      elementOf(layout.type),
      {layout.batch, static_cast<int64_t>(layout.columns), static_cast<int64_t>(layout.rows)},
      {layout.batchStride, layout.leadingDimension, 1}};
  if (operation == CUBLAS_OP_T) {
    std::swap(tensor.sizes[1], tensor.sizes[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

/// Whether each matrix of the batch lies after the last, or beside it within a leading dimension.
bool keepsMatricesApart(const StridedTensor &d) {
  int64_t stride = d.strides[0], leading = d.strides[1], rows = d.sizes[2];
  for (int64_t other = 1; other < d.sizes[0]; ++other) {
    int64_t column = other * stride / leading, row = other * stride % leading;
    if (column >= d.sizes[1])
      break;
    if (row < rows || (row + rows > leading && column + 1 < d.sizes[1]))
      return false;
  }
  return true;
}

/// The products of dense matrices in column order, a tile at a time.
std::vector<double> multiply(std::vector<double> a, std::vector<double> b, int64_t batch, int64_t m,
                             int64_t n, int64_t k) {
  constexpr int64_t kRows = 8, kColumns = 4;
  using Column = double __attribute__((ext_vector_type(kRows)));
  // A tile at an edge reads past its matrices, for sums that it then leaves out.
  a.resize(a.size() + kRows);
  b.resize(b.size() + kColumns * k);
  std::vector<double> result(batch * n * m);
  for (int64_t matrix = 0; matrix < batch; ++matrix)
    for (int64_t j = 0; j < n; j += kColumns)
      for (int64_t i = 0; i < m; i += kRows) {
        const double *left = a.data() + matrix * k * m + i,
                     *right = b.data() + (matrix * n + j) * k;
        Column sums[kColumns] = {};
        for (int64_t p = 0; p < k; ++p) {
          Column terms;
          std::memcpy(&terms, left + p * m, sizeof terms);
#pragma unroll
          for (int64_t column = 0; column < kColumns; ++column)
            sums[column] += terms * right[column * k + p];
        }
        for (int64_t column = 0; column < std::min(kColumns, n - j); ++column)
          for (int64_t row = 0; row < std::min(kRows, m - i); ++row)
            result[(matrix * n + j + column) * m + i + row] = sums[column][row];
      }
  return result;
}

/// The tanh form of GELU, and its slope.
std::pair<double, double> gelu(double x) {
  const double scale = std::sqrt(2 / std::numbers::pi), cubic = 0.044715;
  const double gate = 1 / (1 + std::exp(-2 * scale * (x + cubic * x * x * x)));
  return {x * gate, gate + 2 * x * gate * (1 - gate) * scale * (1 + 3 * cubic * x * x)};
}

/// D = activation(alpha op(A) op(B) + beta C + bias).
struct Problem {
  Problem(cublasLtMatmulDesc_t handle, std::array<cublasLtMatrixLayout_t, 4> layouts)
      : description(Descriptions::get(handle)),
        a(tensorOf("A", layouts[0], description.transposeA)),
        b(tensorOf("B", layouts[1], description.transposeB)),
        c(tensorOf("C", layouts[2], CUBLAS_OP_N)), d(tensorOf("D", layouts[3], CUBLAS_OP_N)) {
    require(a.sizes[0] == d.sizes[0] && b.sizes[0] == d.sizes[0] && a.sizes[1] == b.sizes[2] &&
                a.sizes[2] == d.sizes[2] && b.sizes[1] == d.sizes[1] && c.sizes == d.sizes,
            kInvalid, "the shapes or batches of the matrices do not match");
    require(keepsMatricesApart(d), kInvalid, "the matrices of D overlap");
    checkTypes();
    checkEpilogue();
  }

  void checkEpilogue() const {
    require(description.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                description.epilogue == CUBLASLT_EPILOGUE_BIAS ||
                description.epilogue == CUBLASLT_EPILOGUE_DGELU ||
                activation() == CUBLASLT_EPILOGUE_RELU ||
                activation() == CUBLASLT_EPILOGUE_GELU_AUX,
            kUnsupported, "epilogue {} is not simulated", description.epilogue);
    if (!hasAuxiliary())
      return;
    require(d.sizes[0] == 1, kUnsupported, "a batch of auxiliary matrices is not simulated");
    require(description.auxiliary != nullptr, kInvalid, "the auxiliary matrix is missing");
    require(description.auxiliaryLeading % 8 == 0 && description.auxiliaryLeading >= d.sizes[2],
            kInvalid,
            "the auxiliary leading dimension is {}, but must be a multiple of 8 and at least {}",
            description.auxiliaryLeading, d.sizes[2]);
  }

  void checkTypes() const {
    bool widens = bytesOf(a.element) == 2 && d.element == Element::F32;
    bool computes = description.compute == CUBLAS_COMPUTE_64F ? a.element == Element::F64
                    : description.compute == CUBLAS_COMPUTE_32F
                        ? a.element != Element::F64
                        : usesTf32() && a.element == Element::F32;
    require(computes && a.element == b.element && c.element == d.element &&
                (a.element == d.element || widens) &&
                description.scale == (isDouble() ? CUDA_R_64F : CUDA_R_32F),
            kUnsupported, "this combination of types is not supported");
  }

  bool hasBias() const { return (description.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }
  /// The epilogue without its bias, or 0.
  uint32_t activation() const {
    return description.epilogue & ~(CUBLASLT_EPILOGUE_DEFAULT | CUBLASLT_EPILOGUE_BIAS);
  }
  bool hasAuxiliary() const {
    return activation() == CUBLASLT_EPILOGUE_GELU_AUX || activation() == CUBLASLT_EPILOGUE_DGELU;
  }
  StridedTensor auxiliary() const {
    return {"the auxiliary matrix",
            d.element,
            {d.sizes[1], hasAuxiliary() ? d.sizes[2] : 0},
            {description.auxiliaryLeading, 1},
            addressOf(description.auxiliary)};
  }
  bool usesTf32() const { return description.compute == CUBLAS_COMPUTE_32F_FAST_TF32; }
  bool isDouble() const { return a.element == Element::F64; }
  StridedTensor bias() const {
    return {"the bias", d.element, {hasBias() ? d.sizes[2] : 0}, {1}, addressOf(description.bias)};
  }

  void checkPointers(const Algorithm &algorithm, Range workspace) const {
    auto checkAlignment = [](const StridedTensor &tensor, uint64_t promised) {
      uint64_t alignment = std::max<uint64_t>(promised, bytesOf(tensor.element));
      require(tensor.count() == 0 || tensor.address % alignment == 0, kUnsupported,
              "{} is at {:#x}, but the algorithm needs a multiple of {}", tensor.name,
              tensor.address, alignment);
    };
    const uint32_t *alignment = algorithm.preference.alignments.data();
    for (const StridedTensor *tensor : {&a, &b, &c, &d})
      checkAlignment(*tensor, *alignment++);
    checkAlignment(bias(), algorithm.biasAlignment);
    checkAlignment(auxiliary(), algorithm.auxiliaryAlignment);
    require(workspace.bytes >= algorithm.preference.workspaceBytes, kInvalid,
            "the workspace has {} bytes, but the algorithm needs {}", workspace.bytes,
            algorithm.preference.workspaceBytes);
    require(workspace.bytes == 0 || workspace.address % 256 == 0, kInvalid,
            "the workspace is not aligned to 256 bytes");
    require(c.address != d.address || c.strides == d.strides, kInvalid,
            "C and D are one matrix, with different layouts");
    for (const StridedTensor &input : {a, b, bias()})
      require(!input.range().overlaps(auxiliary().range()), kInvalid,
              "the auxiliary matrix overlaps {}", input.name);
    for (const StridedTensor &input : {a, b, bias(), auxiliary()})
      require(!input.range().overlaps(d.range()), kInvalid, "D overlaps {}", input.name);
    for (const StridedTensor &tensor : {a, b, d, bias(), auxiliary()})
      require(!tensor.range().overlaps(workspace), kInvalid, "the workspace overlaps {}",
              tensor.name);
  }

  void run(double alpha, double beta, const Algorithm &algorithm) const {
    int64_t m = d.sizes[2];
    std::vector<double> result =
        multiply(a.read(usesTf32()), b.read(usesTf32()), d.sizes[0], m, d.sizes[1], a.sizes[1]);
    c.blendInto(result, algorithm.place < 2 ? alpha : alpha * (1 + 0x1p-20), beta);
    if (std::vector<double> offsets = bias().read(); hasBias())
      for (auto column = result.begin(); column != result.end(); column += m)
        std::transform(offsets.begin(), offsets.end(), column, column, std::plus());
    activate(result);
    d.write(result);
    gpu().pretendedTime += std::chrono::minutes(gpu().settings.algorithms - 1 - algorithm.place);
  }

  void activate(std::vector<double> &values) const {
    if (activation() == CUBLASLT_EPILOGUE_RELU) {
      const bool losesNan = gpu().settings.activations == Settings::Activations::LoseNan;
      for (double &x : values)
        x = x <= 0 || (losesNan && std::isnan(x)) ? 0 : x;
    } else if (activation() == CUBLASLT_EPILOGUE_GELU_AUX) {
      auxiliary().write(values);
      for (double &x : values)
        x = gelu(x).first;
    } else if (activation() == CUBLASLT_EPILOGUE_DGELU) {
      std::ranges::transform(values, auxiliary().read(), values.begin(),
                             [](double gradient, double x) { return gradient * gelu(x).second; });
    }
  }

  Description description;
  StridedTensor a, b, c, d;
};

} // namespace

const char *cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_SUCCESS:
    return "success";
  case CUBLAS_STATUS_NOT_INITIALIZED:
    return "the library was not initialised";
  case kInvalid:
    return "invalid value";
  case kUnsupported:
    return "not supported";
  default:
    return "execution failed";
  }
}

size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *library) {
  return call(__func__, [&] {
    gpu().checkContext();
    checkNoCaptureForbids();
    *library = Libraries::add({});
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t library) {
  return call(__func__, [&] {
    Libraries::remove(library);
    gpu().waitForAll();
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return call(__func__, [&] { *layout = Layouts::add({type, rows, columns, leading}); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return call(__func__, [&] { Layouts::remove(layout); });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
  return call(__func__, [&] {
    Layout &layout = Layouts::get(handle);
    setAttribute(attribute, value, bytes, std::pair(CUBLASLT_MATRIX_LAYOUT_ORDER, &layout.order),
                 std::pair(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &layout.batch),
                 std::pair(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &layout.batchStride));
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *description,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return call(__func__, [&] { *description = Descriptions::add({compute, scale}); });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return call(__func__, [&] { Descriptions::remove(description); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
  return call(__func__, [&] {
    Description &description = Descriptions::get(handle);
    setAttribute(attribute, value, bytes,
                 std::pair(CUBLASLT_MATMUL_DESC_TRANSA, &description.transposeA),
                 std::pair(CUBLASLT_MATMUL_DESC_TRANSB, &description.transposeB),
                 std::pair(CUBLASLT_MATMUL_DESC_EPILOGUE, &description.epilogue),
                 std::pair(CUBLASLT_MATMUL_DESC_BIAS_POINTER, &description.bias),
                 std::pair(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &description.auxiliary),
                 std::pair(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, &description.auxiliaryLeading));
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  return call(__func__, [&] { *preference = Preferences::add({}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return call(__func__, [&] { Preferences::remove(preference); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
  return call(__func__, [&] {
    auto &[workspaceBytes, reductionSchemes, alignments] = Preferences::get(handle);
    setAttribute(attribute, value, bytes,
                 std::pair(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspaceBytes),
                 std::pair(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &reductionSchemes),
                 std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, &alignments[0]),
                 std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, &alignments[1]),
                 std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, &alignments[2]),
                 std::pair(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &alignments[3]));
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t library,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int requested,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *returned) {
  return call(__func__, [&] {
    Libraries::get(library);
    gpu().checkContext();
    require(requested > 0, kInvalid, "no algorithms were requested");
    Problem problem(description, {a, b, c, d});
    auto alignmentOf = [](const StridedTensor &tensor) {
      return uint32_t{1} << std::countr_zero(tensor.address | 16);
    };
    const Settings &settings = gpu().settings;
    const bool hasNone =
        problem.activation() != 0 && settings.activations == Settings::Activations::None;
    *returned = hasNone ? 0 : std::min(requested, settings.algorithms);
    for (int place = 0; place < *returned; ++place) {
      const Algorithm algorithm{.preference = Preferences::get(preference),
                                .biasAlignment = alignmentOf(problem.bias()),
                                .auxiliaryAlignment = alignmentOf(problem.auxiliary()),
                                .place = place};
      results[place] = {.workspaceSize = algorithm.preference.workspaceBytes, .wavesCount = 1};
      std::memcpy(&results[place].algo, &algorithm, sizeof algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t description,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
                              const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *chosen,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  return call(__func__, [&] {
    Libraries::get(library);
    gpu().checkContext();
    auto problem =
        std::make_shared<Problem>(description, std::array{aLayout, bLayout, cLayout, dLayout});
    problem->a.address = addressOf(a);
    problem->b.address = addressOf(b);
    problem->c.address = addressOf(c);
    problem->d.address = addressOf(d);
    Algorithm algorithm;
    if (chosen)
      std::memcpy(static_cast<void *>(&algorithm), chosen, sizeof algorithm);
    require(algorithm.magic == Algorithm::kMagic, kInvalid, "the algorithm is not initialised");
    Range scratch{addressOf(workspace), workspaceBytes};
    problem->checkPointers(algorithm, scratch);
    Stream::get(stream).enqueue([=, alpha = readScale(alpha, problem->isDouble()),
                                 beta = readScale(beta, problem->isDouble())] {
      useWorkspace(scratch);
      problem->run(alpha, beta, algorithm);
      return true;
    });
  });
}
