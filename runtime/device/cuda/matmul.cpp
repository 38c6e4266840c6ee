#include "runtime/device/cuda/matmul.h"

#include "runtime/plan/shard.h"
#include "support/function_ref.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cublasLt.h>
#include <map>

namespace dtc::cuda {
namespace {

struct CublasLt {
  using Self = CublasLt;
  static constexpr const char *kName = "cuBLASLt";
  static std::string explain(cublasStatus_t status);

  SharedLibrary library = loadCublasLt();
  DTC_ENTRY_POINT(cublasLtGetStatusString);
  DTC_ENTRY_POINT(cublasLtCreate);
  DTC_ENTRY_POINT(cublasLtDestroy);
  DTC_ENTRY_POINT(cublasLtMatmulDescCreate);
  DTC_ENTRY_POINT(cublasLtMatmulDescDestroy);
  DTC_ENTRY_POINT(cublasLtMatmulDescSetAttribute);
  DTC_ENTRY_POINT(cublasLtMatrixLayoutCreate);
  DTC_ENTRY_POINT(cublasLtMatrixLayoutDestroy);
  DTC_ENTRY_POINT(cublasLtMatrixLayoutSetAttribute);
  DTC_ENTRY_POINT(cublasLtMatmulPreferenceCreate);
  DTC_ENTRY_POINT(cublasLtMatmulPreferenceDestroy);
  DTC_ENTRY_POINT(cublasLtMatmulPreferenceSetAttribute);
  DTC_ENTRY_POINT(cublasLtMatmulAlgoGetHeuristic);
  DTC_ENTRY_POINT(cublasLtMatmul);
};

const CublasLt &lt() {
  static const CublasLt kLibrary;
  return kLibrary;
}

std::string CublasLt::explain(cublasStatus_t status) {
  return lt().cublasLtGetStatusString.unchecked(status);
}

/// `Value` is the type that the header gives for the attribute.
template <typename Value>
void set(const auto &setter, const auto &object, auto attribute,
         std::type_identity_t<Value> value) {
  setter(object, attribute, static_cast<const void *>(&value), sizeof(Value));
}

cudaDataType dataTypeOf(fb::DType dtype) {
  switch (dtype) {
  case fb::DType::F16:
    return CUDA_R_16F;
  case fb::DType::BF16:
    return CUDA_R_16BF;
  case fb::DType::F32:
    return CUDA_R_32F;
  case fb::DType::F64:
    return CUDA_R_64F;
  default:
    throw InputError("cuBLASLt multiplies no matrices of {}", nameOf(toDType(dtype)));
  }
}

cublasComputeType_t computeTypeOf(const fb::MatmulT &matmul) {
  if (matmul.dtype == fb::DType::F64)
    return CUBLAS_COMPUTE_64F;
  return matmul.tf32 && matmul.dtype == fb::DType::F32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                       : CUBLAS_COMPUTE_32F;
}

/// One of A, B and D in cuBLASLt's D = op(A) op(B), as the column-major matrix that is stored.
struct Operand {
  Operand(size_t buffer, const fb::MatrixLayoutT &layout, int64_t rows, int64_t columns)
      : buffer(buffer), layout(&layout), rows(rows), columns(columns), rowStride(layout.row_stride),
        columnStride(layout.column_stride) {}

  bool isColumnMajor() const {
    return (rows == 1 || rowStride == 1) && (columns == 1 || columnStride >= rows);
  }
  int64_t leadingDimension() const { return columns == 1 ? rows : columnStride; }
  Operand transposed() const {
    Operand other = *this;
    std::swap(other.rows, other.columns);
    std::swap(other.rowStride, other.columnStride);
    return other;
  }

  /// Its place among a call's buffers.
  size_t buffer;
  const fb::MatrixLayoutT *layout;
  int64_t rows, columns, rowStride, columnStride;
  cublasOperation_t operation = CUBLAS_OP_N;
};

template <typename T>
using ForOperands = std::array<T, 3>;

ForOperands<Operand> operandsOf(const fb::MatmulT &matmul) {
  const Operand a(0, *matmul.a, matmul.m, matmul.k), b(1, *matmul.b, matmul.k, matmul.n),
      c(2 + matmul.bias + matmul.addend, *matmul.c, matmul.m, matmul.n);
  // A row-major c is computed as its transpose. That also lays a bias along the rows of D, where
  // cuBLASLt wants it.
  ForOperands<Operand> operands = {a, b, c};
  if (c.transposed().isColumnMajor())
    operands = {b.transposed(), a.transposed(), c.transposed()};
  for (Operand &operand : operands)
    if (!operand.isColumnMajor()) {
      operand = operand.transposed();
      operand.operation = CUBLAS_OP_T;
    }
  return operands;
}

struct BatchDimension {
  int64_t size = 1;
  ForOperands<int64_t> strides{};

  bool continues(const BatchDimension &minor) const {
    return std::ranges::equal(strides, minor.strides, [&](int64_t own, int64_t other) {
      return own == other * minor.size;
    });
  }
};

/// As few dimensions as the strides allow, but at least one, and the largest first.
std::vector<BatchDimension> batchOf(const fb::MatmulT &matmul,
                                    const ForOperands<Operand> &operands) {
  std::vector<BatchDimension> batch;
  for (size_t i = 0; i < matmul.batch.size(); ++i)
    if (matmul.batch[i] > 1)
      batch.push_back({matmul.batch[i],
                       {operands[0].layout->batch_strides[i], operands[1].layout->batch_strides[i],
                        operands[2].layout->batch_strides[i]}});
  std::ranges::stable_sort(batch, {}, [](const BatchDimension &d) { return d.strides.back(); });
  std::vector<BatchDimension> merged;
  for (const BatchDimension &dimension : batch)
    if (!merged.empty() && dimension.continues(merged.back()))
      merged.back().size *= dimension.size;
    else
      merged.push_back(dimension);
  if (merged.empty())
    merged.emplace_back();
  std::ranges::stable_sort(merged, std::greater<>(), &BatchDimension::size);
  return merged;
}

/// The largest power of two that divides `bytes`, up to the most that cuBLASLt cares about.
uint32_t alignmentOf(uint64_t bytes) { return uint32_t{1} << std::countr_zero(bytes | 256); }

/// cuBLASLt takes one batch dimension. The largest is left to it, and each index of the others is a
/// product of its own.
class MatmulKernel final : public Kernel {
public:
  MatmulKernel(cublasLtHandle_t handle, const fb::MatmulT &matmul, const Memory &memory)
      : handle_(handle), matmul_(matmul), memory_(memory),
        types_{matmul.dtype, matmul.dtype, matmul.wide ? fb::DType::F32 : matmul.dtype},
        operands_(operandsOf(matmul)), batch_(batchOf(matmul, operands_)),
        operation_(lt().cublasLtMatmulDescCreate, lt().cublasLtMatmulDescDestroy,
                   computeTypeOf(matmul),
                   matmul.dtype == fb::DType::F64 ? CUDA_R_64F : CUDA_R_32F) {
    const auto &setter = lt().cublasLtMatmulDescSetAttribute;
    set<int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSA, operands_[0].operation);
    set<int32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_TRANSB, operands_[1].operation);
    if (matmul.bias)
      set<uint32_t>(setter, operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  }

  void prepare(const fb::LaunchT &launch) override {
    forEachProduct(launch, [](const Recipe &, const Starts &) {});
  }

  void run(const fb::LaunchT &launch, CUstream stream) override {
    const Overwrite scales(matmul_.dtype);
    const void *beta = matmul_.addend ? scales.alpha : scales.beta;
    forEachProduct(launch, [&](const Recipe &recipe, const Starts &starts) {
      const auto &[a, b, d] = recipe.layouts;
      const auto &[aStart, bStart, dStart] = starts.operands;
      lt().cublasLtMatmul(handle_, operation_, scales.alpha, aStart, a, bStart, b, beta,
                          dStart + starts.toAddend, d, dStart, d, &recipe.algorithm,
                          memory_.workspace, memory_.workspaceBytes, stream);
    });
  }

private:
  /// Some of cuBLASLt's kernels spread the batch over a grid dimension of this size.
  static constexpr int64_t kMaxBatch = 65535;

  struct Starts {
    ForOperands<std::byte *> operands{};
    /// How many bytes after D the library's C lies.
    int64_t toAddend = 0;
  };

  /// What the choice of an algorithm depends on, besides the kernel.
  struct Situation {
    int32_t count;
    ForOperands<uint32_t> alignments;
    uint32_t biasAlignment;

    auto operator<=>(const Situation &) const = default;
  };

  struct Recipe {
    Recipe(const MatmulKernel &kernel, const Situation &situation)
        : layouts{kernel.makeLayout(0), kernel.makeLayout(1), kernel.makeLayout(2)} {
      const auto &setter = lt().cublasLtMatrixLayoutSetAttribute;
      for (size_t i = 0; i < layouts.size() && situation.count > 1; ++i) {
        set<int32_t>(setter, layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, situation.count);
        set<int64_t>(setter, layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                     kernel.batch_[0].strides[i]);
      }
      algorithm = kernel.chooseAlgorithm(layouts, situation);
    }

    ForOperands<Owned<cublasLtMatrixLayout_t>> layouts;
    cublasLtMatmulAlgo_t algorithm{};
  };

  int64_t elementBytes(size_t index) const { return bytesOf(toDType(types_[index])); }

  Owned<cublasLtMatrixLayout_t> makeLayout(size_t index) const {
    const Operand &operand = operands_[index];
    return {lt().cublasLtMatrixLayoutCreate,
            lt().cublasLtMatrixLayoutDestroy,
            dataTypeOf(types_[index]),
            operand.rows,
            operand.columns,
            operand.leadingDimension()};
  }

  /// Asks the heuristic, whose answer is the same in every run. Timing the candidates is not.
  cublasLtMatmulAlgo_t chooseAlgorithm(const ForOperands<Owned<cublasLtMatrixLayout_t>> &layouts,
                                       const Situation &situation) const {
    const Owned<cublasLtMatmulPreference_t> preference(lt().cublasLtMatmulPreferenceCreate,
                                                       lt().cublasLtMatmulPreferenceDestroy);
    const auto &setter = lt().cublasLtMatmulPreferenceSetAttribute;
    set<uint64_t>(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                  memory_.workspaceBytes);
    // The partial sums of a split product are kept in full precision, and added in a later step.
    set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    const auto [a, b, d] = situation.alignments;
    set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, a);
    set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, b);
    set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, d);
    set<uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, d);

    cublasLtMatmulHeuristicResult_t best{};
    int found = 0;
    const cublasStatus_t status = lt().cublasLtMatmulAlgoGetHeuristic.unchecked(
        handle_, operation_, layouts[0], layouts[1], layouts[2], layouts[2], preference, 1, &best,
        &found);
    if (status != CUBLAS_STATUS_NOT_SUPPORTED)
      lt().cublasLtMatmulAlgoGetHeuristic.check(status);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0 || best.state != CUBLAS_STATUS_SUCCESS)
      throw RunError("cuBLASLt has no algorithm for {} products of {} x {} by {} x {} in {}",
                     situation.count, matmul_.m, matmul_.k, matmul_.k, matmul_.n,
                     nameOf(toDType(matmul_.dtype)));
    return best.algo;
  }

  using Visitor = FunctionRef<void(const Recipe &, const Starts &)>;

  void forEachProduct(const fb::LaunchT &launch, Visitor visit) {
    for (const auto &call : launch.calls) {
      const std::byte *bias = matmul_.bias ? memory_.arena + call->buffers[2].offset() : nullptr;
      // The heuristic, too, reads this pointer, to see how it is aligned.
      if (bias)
        set<const void *>(lt().cublasLtMatmulDescSetAttribute, operation_,
                          CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
      Starts starts;
      for (size_t i = 0; i < operands_.size(); ++i)
        starts.operands[i] = memory_.arena + call->buffers[operands_[i].buffer].offset() +
                             operands_[i].layout->offset * elementBytes(i);
      if (matmul_.addend)
        starts.toAddend = call->buffers[2 + matmul_.bias].offset() - call->buffers.back().offset();
      walk(batch_.size() - 1, starts, alignmentOf(addressOf(bias)), visit);
    }
  }

  void walk(size_t level, const Starts &origins, uint32_t biasAlignment, Visitor visit) {
    const auto &[size, strides] = batch_[level];
    for (int64_t index = 0; index < size; index += level == 0 ? kMaxBatch : 1) {
      Starts starts = origins;
      for (size_t i = 0; i < operands_.size(); ++i)
        starts.operands[i] += index * strides[i] * elementBytes(i);
      if (level > 0) {
        walk(level - 1, starts, biasAlignment, visit);
        continue;
      }
      Situation situation{
          static_cast<int32_t>(std::min(kMaxBatch, size - index)), {}, biasAlignment};
      // What is promised holds for every column of every matrix in the batch.
      for (size_t i = 0; i < operands_.size(); ++i)
        situation.alignments[i] =
            alignmentOf(addressOf(starts.operands[i]) |
                        (operands_[i].leadingDimension() | strides[i]) * elementBytes(i));
      situation.alignments[2] = std::min(situation.alignments[2], alignmentOf(starts.toAddend));
      visit(recipes_.try_emplace(situation, *this, situation).first->second, starts);
    }
  }

  cublasLtHandle_t handle_;
  const fb::MatmulT &matmul_;
  Memory memory_;
  ForOperands<fb::DType> types_;
  ForOperands<Operand> operands_;
  std::vector<BatchDimension> batch_;
  Owned<cublasLtMatmulDesc_t> operation_;
  std::map<Situation, Recipe> recipes_;
};

} // namespace

MatmulLibrary::MatmulLibrary() : handle_(lt().cublasLtCreate, lt().cublasLtDestroy) {}

std::unique_ptr<Kernel> MatmulLibrary::kernel(const fb::MatmulT &matmul,
                                              const Memory &memory) const {
  if (matmul.m == 0 || matmul.n == 0 || matmul.k == 0 || std::ranges::count(matmul.batch, 0) > 0)
    throw InputError("the plan is invalid: a product for cuBLASLt is empty");
  return std::make_unique<MatmulKernel>(handle_, matmul, memory);
}

} // namespace dtc::cuda
