#include "runtime/device/cuda/matmul.h"

#include "formats/plan/shard.h"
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
  DTC_ENTRY_POINT(cublasLtGetVersion);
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

bool hasGeluInput(fb::Activation activation) {
  return activation == fb::Activation::Gelu || activation == fb::Activation::GeluGradient;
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

  /// Its place among an invocation's buffers.
  size_t buffer;
  const fb::MatrixLayoutT *layout;
  int64_t rows, columns, rowStride, columnStride;
  cublasOperation_t operation = CUBLAS_OP_N;
};

template <typename T>
using ForOperands = std::array<T, 3>;

ForOperands<Operand> operandsOf(const fb::MatmulT &matmul) {
  const Operand a(0, *matmul.a, matmul.m, matmul.k), b(1, *matmul.b, matmul.k, matmul.n),
      c(2 + matmul.bias + matmul.addend + hasGeluInput(matmul.activation), *matmul.c, matmul.m,
        matmul.n);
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

/// Those of A, B and D for one call of the library.
using Starts = ForOperands<std::byte *>;

cublasLtEpilogue_t epilogueOf(fb::Activation activation, bool bias) {
  switch (activation) {
  case fb::Activation::Relu:
    return bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  case fb::Activation::Gelu:
    return bias ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
  case fb::Activation::GeluGradient:
    return CUBLASLT_EPILOGUE_DGELU;
  default:
    return bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }
}

/// cuBLASLt takes one batch dimension. The largest is left to it, and each index of the others is a
/// product of its own.
class MatmulKernel final : public Kernel {
public:
  MatmulKernel(cublasLtHandle_t handle, Tuner &tuner, const fb::MatmulT &matmul,
               const Memory &memory, std::unique_ptr<Kernel> unfused, bool mayFuse)
      : handle_(handle), tuner_(tuner), matmul_(matmul), memory_(memory),
        unfused_(std::move(unfused)), fused_(mayFuse ? matmul.activation : fb::Activation::None),
        types_{matmul.dtype, matmul.dtype, matmul.wide ? fb::DType::F32 : matmul.dtype},
        operands_(operandsOf(matmul)), batch_(batchOf(matmul, operands_)) {}

  void prepare(const fb::LaunchT &launch) override {
    for (const auto &invocation : launch.invocations)
      forEachProduct(*invocation, [&](const Situation &situation, const Starts &starts) {
        if (std::unique_ptr<Recipe> &recipe = recipes_[situation]; !recipe)
          recipe = chooseRecipe(situation, *invocation, starts);
      });
  }

  void run(const fb::LaunchT &launch, CUstream stream) override {
    for (const auto &invocation : launch.invocations)
      forEachProduct(*invocation, [&](const Situation &situation, const Starts &starts) {
        const Recipe &recipe = *recipes_.at(situation);
        multiply(recipe, recipe.algorithm, *invocation, starts, stream);
        if (recipe.fused != matmul_.activation)
          activate(*invocation, stream);
      });
  }

private:
  /// Some of cuBLASLt's kernels spread the batch over a grid dimension of this size.
  static constexpr int64_t kMaxBatch = 65535;

  /// What the choice of an algorithm depends on, besides the kernel.
  struct Situation {
    int32_t count;
    ForOperands<uint32_t> alignments;
    uint32_t biasAlignment;

    auto operator<=>(const Situation &) const = default;
  };

  struct Recipe {
    Recipe(const MatmulKernel &kernel, int32_t count, fb::Activation fused)
        : fused(fused), operation(lt().cublasLtMatmulDescCreate, lt().cublasLtMatmulDescDestroy,
                                  computeTypeOf(kernel.matmul_),
                                  kernel.matmul_.dtype == fb::DType::F64 ? CUDA_R_64F : CUDA_R_32F),
          layouts{kernel.makeLayout(0), kernel.makeLayout(1), kernel.makeLayout(2)} {
      describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA, kernel.operands_[0].operation);
      describe<int32_t>(CUBLASLT_MATMUL_DESC_TRANSB, kernel.operands_[1].operation);
      describe<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogueOf(fused, kernel.matmul_.bias));
      if (hasGeluInput(fused))
        describe<int64_t>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, kernel.matmul_.n);
      const auto &setter = lt().cublasLtMatrixLayoutSetAttribute;
      for (size_t i = 0; i < layouts.size() && count > 1; ++i) {
        set<int32_t>(setter, layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count);
        set<int64_t>(setter, layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                     kernel.batch_[0].strides[i]);
      }
    }

    template <typename Value>
    void describe(cublasLtMatmulDescAttributes_t attribute,
                  std::type_identity_t<Value> value) const {
      set<Value>(lt().cublasLtMatmulDescSetAttribute, operation, attribute, value);
    }

    /// The activation that the library applies.
    fb::Activation fused;
    Owned<cublasLtMatmulDesc_t> operation;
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

  //===--- Choosing an algorithm ---===//

  std::unique_ptr<Recipe> chooseRecipe(const Situation &situation,
                                       const fb::InvocationT &invocation,
                                       const Starts &starts) const {
    for (const fb::Activation fused : {fused_, fb::Activation::None}) {
      auto recipe = std::make_unique<Recipe>(*this, situation.count, fused);
      // The heuristic, too, reads these pointers, to see how they are aligned.
      pointAt(*recipe, invocation);
      const std::vector<cublasLtMatmulAlgo_t> candidates = askHeuristic(*recipe, situation);
      auto run = [&](size_t candidate, CUstream stream) {
        multiply(*recipe, candidates[candidate], invocation, starts, stream);
      };
      const Trial trial{describe(situation, fused), candidates.size(), invocation.buffers,
                        matmul_.activation == fb::Activation::Gelu ? 2U : 1U, run};
      // The model's ReLU keeps a NaN, which the library's documents do not promise.
      if (candidates.empty() || (fused == fb::Activation::Relu && !tuner_.passesNanOn(trial)))
        continue;
      recipe->algorithm = candidates[isWorthTiming() ? tuner_.choose(trial) : 0];
      return recipe;
    }
    throw RunError("cuBLASLt has no algorithm for {} products of {} x {} by {} x {} in {}",
                   situation.count, matmul_.m, matmul_.k, matmul_.k, matmul_.n,
                   nameOf(toDType(matmul_.dtype)));
  }

  /// A smaller product takes hardly longer than its launch. Besides, another order of its sums
  /// might change none of its rounded results by chance, and so pass for the same order.
  bool isWorthTiming() const {
    constexpr int64_t kShortestSum = 256, kFewestResults = 1 << 16;
    return matmul_.k >= kShortestSum && matmul_.m * matmul_.n >= kFewestResults &&
           matmul_.dtype != fb::DType::F64;
  }

  std::string describe(const Situation &situation, fb::Activation fused) const {
    std::string text =
        fmt::format("cuBLASLt {}, {} of {}x{}x{}, compute {}, epilogue {}, addend {}, workspace {}",
                    lt().cublasLtGetVersion.unchecked(), situation.count, matmul_.m, matmul_.n,
                    matmul_.k, +computeTypeOf(matmul_), +epilogueOf(fused, matmul_.bias),
                    matmul_.addend, memory_.workspaceBytes);
    for (size_t i = 0; i < operands_.size(); ++i)
      text += fmt::format("; {} {}x{} {}, strides {} and {}, aligned {}",
                          nameOf(toDType(types_[i])), operands_[i].rows, operands_[i].columns,
                          operands_[i].operation == CUBLAS_OP_N ? 'N' : 'T',
                          operands_[i].leadingDimension(), batch_[0].strides[i],
                          situation.alignments[i]);
    return text;
  }

  /// The first few algorithms that the library suggests, which are the same in every run.
  std::vector<cublasLtMatmulAlgo_t> askHeuristic(const Recipe &recipe,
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

    std::array<cublasLtMatmulHeuristicResult_t, 6> results{};
    int found = 0;
    const auto &layouts = recipe.layouts;
    const cublasStatus_t status = lt().cublasLtMatmulAlgoGetHeuristic.unchecked(
        handle_, recipe.operation, layouts[0], layouts[1], layouts[2], layouts[2], preference,
        isWorthTiming() ? results.size() : 1, results.data(), &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED)
      return {};
    lt().cublasLtMatmulAlgoGetHeuristic.check(status);
    std::vector<cublasLtMatmulAlgo_t> candidates;
    for (const cublasLtMatmulHeuristicResult_t &result : std::span(results).first(found))
      if (result.state == CUBLAS_STATUS_SUCCESS)
        candidates.push_back(result.algo);
    return candidates;
  }

  //===--- Running ---===//

  std::byte *biasOf(const fb::InvocationT &invocation) const {
    return matmul_.bias ? memory_.arena + invocation.buffers[2].offset() : nullptr;
  }

  /// How many bytes after c the buffer before it lies: the addend, or GELU's input.
  static int64_t toSecondMatrix(const fb::InvocationT &invocation) {
    return invocation.buffers.end()[-2].offset() - invocation.buffers.back().offset();
  }

  void pointAt(const Recipe &recipe, const fb::InvocationT &invocation) const {
    if (matmul_.bias)
      recipe.describe<const void *>(CUBLASLT_MATMUL_DESC_BIAS_POINTER, biasOf(invocation));
    if (hasGeluInput(recipe.fused))
      recipe.describe<const void *>(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
                                    memory_.arena + invocation.buffers.end()[-2].offset());
  }

  void multiply(const Recipe &recipe, const cublasLtMatmulAlgo_t &algorithm,
                const fb::InvocationT &invocation, const Starts &starts, CUstream stream) const {
    pointAt(recipe, invocation);
    const Overwrite scales(matmul_.dtype);
    const auto &[a, b, d] = recipe.layouts;
    std::byte *result = starts[2];
    // Without its GELU, the product is that GELU's input.
    if (matmul_.activation == fb::Activation::Gelu && recipe.fused == fb::Activation::None)
      result += toSecondMatrix(invocation);
    lt().cublasLtMatmul(handle_, recipe.operation, scales.alpha, starts[0], a, starts[1], b,
                        matmul_.addend ? scales.alpha : scales.beta,
                        result + (matmul_.addend ? toSecondMatrix(invocation) : 0), d, result, d,
                        &algorithm, memory_.workspace, memory_.workspaceBytes, stream);
  }

  /// Applies the activation to the plain product.
  void activate(const fb::InvocationT &invocation, CUstream stream) const {
    const fb::Buffer c = invocation.buffers.back(), geluInput = invocation.buffers.end()[-2];
    auto own = std::make_unique<fb::InvocationT>();
    own->extent = matmul_.m * matmul_.n;
    if (hasGeluInput(matmul_.activation))
      own->buffers.push_back(geluInput);
    own->buffers.insert(own->buffers.end(), matmul_.activation == fb::Activation::Gelu ? 1 : 2, c);
    fb::LaunchT launch;
    launch.invocations.push_back(std::move(own));
    unfused_->run(launch, stream);
  }

  using Visitor = FunctionRef<void(const Situation &, const Starts &)>;

  void forEachProduct(const fb::InvocationT &invocation, Visitor visit) const {
    Starts starts;
    for (size_t i = 0; i < operands_.size(); ++i)
      starts[i] = memory_.arena + invocation.buffers[operands_[i].buffer].offset() +
                  operands_[i].layout->offset * elementBytes(i);
    walk(batch_.size() - 1, starts, invocation, visit);
  }

  void walk(size_t level, const Starts &origins, const fb::InvocationT &invocation,
            Visitor visit) const {
    const auto &[size, strides] = batch_[level];
    for (int64_t index = 0; index < size; index += level == 0 ? kMaxBatch : 1) {
      Starts starts = origins;
      for (size_t i = 0; i < operands_.size(); ++i)
        starts[i] += index * strides[i] * elementBytes(i);
      if (level > 0) {
        walk(level - 1, starts, invocation, visit);
        continue;
      }
      Situation situation{static_cast<int32_t>(std::min(kMaxBatch, size - index)),
                          {},
                          alignmentOf(addressOf(biasOf(invocation)))};
      // What is promised holds for every column of every matrix in the batch.
      for (size_t i = 0; i < operands_.size(); ++i)
        situation.alignments[i] =
            alignmentOf(addressOf(starts[i]) |
                        (operands_[i].leadingDimension() | strides[i]) * elementBytes(i));
      if (matmul_.addend || hasGeluInput(matmul_.activation))
        situation.alignments[2] =
            std::min(situation.alignments[2], alignmentOf(toSecondMatrix(invocation)));
      visit(situation, starts);
    }
  }

  cublasLtHandle_t handle_;
  Tuner &tuner_;
  const fb::MatmulT &matmul_;
  Memory memory_;
  std::unique_ptr<Kernel> unfused_;
  /// The activation that the library is asked to apply.
  fb::Activation fused_;
  ForOperands<fb::DType> types_;
  ForOperands<Operand> operands_;
  std::vector<BatchDimension> batch_;
  std::map<Situation, std::unique_ptr<Recipe>> recipes_;
};

} // namespace

// Only for Hopper and for Blackwell's data-centre GPUs does cuBLASLt have fast kernels with GELU in
// them. For others it launches a second kernel, which is slower than a generated one.
MatmulLibrary::MatmulLibrary(const Tuner &tuner, int capability)
    : handle_(lt().cublasLtCreate, lt().cublasLtDestroy), tuner_(tuner),
      fusesActivations_(capability / 10 == 9 || capability / 10 == 10) {}

std::unique_ptr<Kernel> MatmulLibrary::kernel(const fb::MatmulT &matmul, const Memory &memory,
                                              std::unique_ptr<Kernel> unfused) {
  if (matmul.m == 0 || matmul.n == 0 || matmul.k == 0 || std::ranges::count(matmul.batch, 0) > 0)
    throw InputError("the plan is invalid: a product for cuBLASLt is empty");
  return std::make_unique<MatmulKernel>(handle_, tuner_, matmul, memory, std::move(unfused),
                                        fusesActivations_);
}

} // namespace dtc::cuda
