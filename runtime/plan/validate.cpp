#include "runtime/plan/validate.h"

#include "runtime/plan/attention.h"
#include "runtime/plan/decomposition_scratch.h"
#include "runtime/plan/output_names.h"
#include "runtime/plan/shard.h"
#include "support/error.h"

#include <algorithm>
#include <limits>
#include <set>

namespace dtc {
namespace {

class Validator {
public:
  Validator(const fb::PlanT &plan, const std::string &path)
      : plan_(plan), path_(path), mesh_(Mesh::of(plan)) {}

  void run() {
    place_ = "header";
    require(plan_.target && plan_.init && plan_.train, "it lacks its target or a program");
    require(plan_.arena_bytes >= 0, "the arena has a negative size");
    require(plan_.offloaded_bytes >= 0, "offload memory has a negative size");
    require(mesh_.isValid(), "the mesh has no ranks or too many");
    for (const fb::Span *span : {plan_.workspace.get(), plan_.landing.get()})
      if (span) {
        checkSpan(span->offset(), span->bytes());
        require(span->offset() % 256 == 0, "the workspace or the landing is not aligned");
      }

    for (const auto &state : plan_.state)
      checkState(*state);
    place_ = "literals";
    for (const auto &literal : plan_.literals)
      checkSpan(literal->offset, std::ssize(literal->data));
    for (const auto &kernel : plan_.kernels)
      checkKernel(*kernel);
    checkProgram("init", *plan_.init);
    checkProgram("train", *plan_.train);
    if (plan_.evaluate)
      checkProgram("evaluate", *plan_.evaluate);
  }

private:
  template <typename... Args>
  void require(bool holds, fmt::format_string<Args...> cause, Args &&...args) const {
    if (!holds)
      throw InputError("{}: {}: the plan is invalid: {}", path_, place_,
                       fmt::format(cause, std::forward<Args>(args)...));
  }

  int64_t multiply(int64_t a, int64_t b) const {
    int64_t product = 0;
    require(a >= 0 && b >= 0 && !__builtin_mul_overflow(a, b, &product),
            "a size is negative or too large");
    return product;
  }

  /// How many elements there are from the first to the last of a strided box.
  int64_t reach(const std::vector<int64_t> &shape, const std::vector<int64_t> &strides) const {
    require(shape.size() == strides.size(), "a shape and its strides differ in length");
    if (std::ranges::find(shape, 0) != shape.end())
      return 0;
    int64_t elements = 1;
    for (size_t i = 0; i < shape.size(); ++i)
      require(shape[i] > 0 &&
                  !__builtin_add_overflow(elements, multiply(shape[i] - 1, strides[i]), &elements),
              "a size is negative or too large");
    return elements;
  }

  /// Likewise from the start of a buffer to the last element of a batch of matrices.
  int64_t reach(const fb::MatrixLayoutT &layout, std::vector<int64_t> shape, int64_t rows,
                int64_t columns) const {
    std::vector<int64_t> strides = layout.batch_strides;
    shape.insert(shape.end(), {rows, columns});
    strides.insert(strides.end(), {layout.row_stride, layout.column_stride});
    require(TensorSpec{.shape = shape}.isValid(), "a size is negative or too large");
    int64_t elements = reach(shape, strides);
    require(layout.offset >= 0 &&
                (elements == 0 || !__builtin_add_overflow(elements, layout.offset, &elements)),
            "a matrix's offset is negative or too large");
    return elements;
  }

  int64_t elementBytes(fb::DType dtype) const {
    require(dtype <= fb::DType::MAX, "element type {} is unknown", static_cast<int>(dtype));
    return bytesOf(toDType(dtype));
  }

  int64_t axisSize(int axis) const {
    require(axis >= 0 && axis < std::ssize(plan_.mesh), "mesh axis {} does not exist", axis);
    return plan_.mesh[axis]->size;
  }

  void checkSpan(int64_t offset, int64_t bytes) const {
    require(offset >= 0 && bytes >= 0 && bytes <= plan_.arena_bytes - offset,
            "{} bytes at offset {} lie outside the arena of {} bytes", bytes, offset,
            plan_.arena_bytes);
  }

  void checkOffloadedSpan(int64_t offset, int64_t bytes) const {
    require(offset >= 0 && bytes > 0 && bytes <= plan_.offloaded_bytes - offset,
            "{} bytes at offset {} lie outside the offload memory of {} bytes", bytes, offset,
            plan_.offloaded_bytes);
  }

  void checkOffloadCopy(const fb::Span *inArena, int64_t offset) const {
    require(inArena != nullptr, "a copy to or from offload memory lacks its buffer");
    checkSpan(inArena->offset(), inArena->bytes());
    checkOffloadedSpan(offset, inArena->bytes());
  }

  void checkTensor(const fb::TensorT &tensor, bool isOffloaded = false) {
    place_ = fmt::format("tensor '{}'", tensor.name);
    require(hasValidLayout(tensor, mesh_), "its type, shape and splits do not fit together");
    if (isOffloaded)
      checkOffloadedSpan(tensor.offset, spanOf(tensor, mesh_).bytes());
    else
      checkSpan(tensor.offset, spanOf(tensor, mesh_).bytes());
  }

  void checkState(const fb::StateT &state) {
    require(state.tensor != nullptr, "some state has no tensor");
    const fb::TensorT &tensor = *state.tensor;
    checkTensor(tensor, state.offloaded);
    require(state.role <= fb::Role::MAX, "its role is unknown");
    require(stateNames_.insert(tensor.name).second, "its name is used twice");
    for (const std::string &alias : state.aliases)
      require(stateNames_.insert(alias).second, "its alias '{}' is used twice", alias);

    int64_t uncovered = specOf(tensor).elements();
    for (const auto &piece : state.pieces) {
      const size_t rank = tensor.shape.size();
      require(piece->start.size() == rank && piece->shape.size() == rank,
              "a piece has another number of dimensions");
      for (size_t i = 0; i < rank; ++i)
        require(piece->start[i] >= 0 && piece->shape[i] >= 0 &&
                    piece->shape[i] <= tensor.shape[i] - piece->start[i],
                "a piece lies outside it");
      require(piece->file_offset >= 0 && piece->file_bytes >= 0 &&
                  multiply(reach(piece->shape, piece->strides), elementBytes(piece->dtype)) <=
                      piece->file_bytes - piece->file_offset,
              "a piece lies outside {}", piece->path);
      uncovered -= TensorSpec{.shape = piece->shape}.elements();
      require(uncovered >= 0, "its pieces overlap");
    }
    require(state.pieces.empty() || uncovered == 0, "its pieces do not cover it");
  }

  /// Checks one operand's layout, and returns the bytes that its buffer needs.
  int64_t matrixBytes(const fb::MatmulT &matmul, const fb::MatrixLayoutT *layout, int64_t rows,
                      int64_t columns) const {
    require(layout != nullptr && layout->offset >= 0, "a matrix has no valid layout");
    // The stride of a dimension of one element is never used.
    const bool rowMajor = (columns <= 1 || layout->column_stride == 1) &&
                          (rows <= 1 || layout->row_stride >= columns);
    const bool columnMajor =
        (rows <= 1 || layout->row_stride == 1) && (columns <= 1 || layout->column_stride >= rows);
    require(rowMajor || columnMajor || rows == 0 || columns == 0,
            "a {} x {} matrix with strides {} and {} is neither row-major nor column-major", rows,
            columns, layout->row_stride, layout->column_stride);
    const bool isWide = matmul.wide && layout == matmul.c.get();
    return multiply(reach(*layout, matmul.batch, rows, columns),
                    elementBytes(isWide ? fb::DType::F32 : matmul.dtype));
  }

  bool isCuda() const { return plan_.target->kind == "cuda"; }

  // Each of these checks a kernel, and returns the least size of each of its buffers.

  std::vector<int64_t> bufferBytes(const fb::GeneratedT &generated) const {
    require(generated.grain > 0, "its grain is not positive");
    if (!isCuda())
      return {};
    constexpr int64_t kMaxThreads = 1024, kMaxParameterBytes = 32764;
    require(generated.threads > 0 && generated.threads <= kMaxThreads && generated.blocks >= 0 &&
                generated.blocks <= std::numeric_limits<int32_t>::max(),
            "its blocks are too large, too many or empty");
    require(generated.buffers > 0 && generated.max_calls > 0 &&
                multiply(generated.max_calls, (generated.buffers + int64_t{2}) * 8) <=
                    kMaxParameterBytes,
            "its table of calls is too large or empty");
    return std::vector<int64_t>(generated.buffers);
  }

  std::vector<int64_t> bufferBytes(const fb::MatmulT &matmul) const {
    std::vector bytes = {matrixBytes(matmul, matmul.a.get(), matmul.m, matmul.k),
                         matrixBytes(matmul, matmul.b.get(), matmul.k, matmul.n),
                         matrixBytes(matmul, matmul.c.get(), matmul.m, matmul.n)};
    require(isCuda() || !(matmul.bias || matmul.tf32), "it needs a GPU");
    require(!matmul.wide || elementBytes(matmul.dtype) == 2, "only 16-bit operands are widened");
    if (matmul.bias) {
      require(matmul.batch.empty() && matmul.k > 0 && matmul.c->column_stride == 1,
              "it cannot take a bias");
      bytes.insert(bytes.end() - 1,
                   multiply(matmul.n, elementBytes(matmul.wide ? fb::DType::F32 : matmul.dtype)));
    }
    return bytes;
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
                !(isCuda() && (attention.mask || attention.dropout > 0)),
            "it cannot take this mask or dropout");
    std::vector<int64_t> work = attention.batch;
    work.insert(work.end(), {attention.queries, attention.keys,
                             std::max(attention.key_width, attention.value_width)});
    require(TensorSpec{.shape = work}.isValid() && std::ranges::min(work) > 0 &&
                std::min(attention.key_width, attention.value_width) > 0,
            "a size is empty or too large");
    const std::vector<AttentionBuffer> buffers = shapeOf(attention, isCuda()).buffers();
    require(attention.layouts.size() == buffers.size(), "it needs {} layouts", buffers.size());
    std::vector<int64_t> bytes;
    for (const AttentionBuffer &buffer : buffers) {
      const fb::MatrixLayoutT &layout = *attention.layouts[bytes.size()];
      require(!buffer.needsContiguousRows() || layout.column_stride == 1,
              "a matrix has no contiguous rows");
      bytes.push_back(multiply(reach(layout, attention.batch, buffer.rows, buffer.columns),
                               bytesOf(buffer.dtype)));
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
            decompositionScratchBytes(size, isCuda())};
  }

  void checkKernel(const fb::KernelT &kernel) {
    place_ = fmt::format("kernel '{}'", kernel.name);
    if (const auto *generated = kernel.body.AsGenerated())
      bufferBytes_.push_back(bufferBytes(*generated));
    else if (const auto *matmul = kernel.body.AsMatmul())
      bufferBytes_.push_back(bufferBytes(*matmul));
    else if (const auto *convolution = kernel.body.AsConvolution())
      bufferBytes_.push_back(bufferBytes(*convolution));
    else if (const auto *attention = kernel.body.AsAttention())
      bufferBytes_.push_back(bufferBytes(*attention));
    else if (const auto *decomposition = kernel.body.AsDecomposition())
      bufferBytes_.push_back(bufferBytes(*decomposition));
    else
      require(false, "its kind is unknown to this runtime");
  }

  void checkLaunch(const fb::LaunchT &launch) const {
    require(launch.kernel >= 0 && launch.kernel < std::ssize(plan_.kernels),
            "kernel {} does not exist", launch.kernel);
    const std::vector<int64_t> &needed = bufferBytes_[launch.kernel];
    for (const auto &call : launch.calls) {
      require(call->extent >= 0, "a call has a negative extent");
      for (const fb::Span &span : call->buffers) {
        checkSpan(span.offset(), span.bytes());
        require(!isCuda() || span.offset() % 16 == 0, "a buffer is not aligned");
      }
      require(needed.empty() || call->buffers.size() == needed.size(),
              "a call has {} buffers, not {}", call->buffers.size(), needed.size());
      for (size_t i = 0; i < needed.size(); ++i)
        require(call->buffers[i].bytes() >= needed[i], "buffer {} has {} bytes, but needs {}", i,
                call->buffers[i].bytes(), needed[i]);
    }
  }

  void checkCollective(const fb::CollectiveT &collective) const {
    using Kind = fb::CollectiveKind;
    const Kind kind = collective.kind;
    require(kind <= Kind::MAX && collective.reduction <= fb::Reduction::MAX,
            "its collective is unknown to this runtime");
    const int64_t ranks = axisSize(collective.axis);
    for (const fb::Transfer &transfer : collective.transfers) {
      const int64_t part = multiply(transfer.count(), elementBytes(collective.dtype));
      const int64_t sourceBytes =
          multiply(part, kind == Kind::ReduceScatter || kind == Kind::AllToAll ? ranks : 1);
      const int64_t targetBytes =
          multiply(part, kind == Kind::AllGather || kind == Kind::AllToAll ? ranks : 1);
      checkSpan(transfer.source(), sourceBytes);
      checkSpan(transfer.target(), targetBytes);
      require(transfer.source() + sourceBytes <= transfer.target() ||
                  transfer.target() + targetBytes <= transfer.source() ||
                  (kind == Kind::AllReduce && transfer.source() == transfer.target()),
              "a transfer's source and target overlap");
    }
  }

  void checkEvent(int event) const {
    constexpr int kMaxEvents = 1 << 24;
    require(event >= 0 && event < kMaxEvents, "event {} is out of range", event);
  }

  void checkCommands(const std::string &owner,
                     const std::vector<std::unique_ptr<fb::CommandT>> &commands) {
    for (size_t i = 0; i < commands.size(); ++i) {
      const std::string place = place_ = fmt::format("{}, command {}", owner, i);
      const fb::ActionUnion &action = commands[i]->action;
      require(commands[i]->stream <= fb::Stream::MAX && commands[i]->phase <= fb::Phase::MAX,
              "its stream or phase is unknown");
      if (const auto *launch = action.AsLaunch()) {
        checkLaunch(*launch);
      } else if (const auto *copy = action.AsCopy()) {
        require(copy->source && copy->target && copy->source->bytes() == copy->target->bytes(),
                "the two sides of a copy differ in size");
        checkSpan(copy->source->offset(), copy->source->bytes());
        checkSpan(copy->target->offset(), copy->target->bytes());
      } else if (const auto *fetch = action.AsFetch()) {
        checkOffloadCopy(fetch->target.get(), fetch->source);
      } else if (const auto *stash = action.AsStash()) {
        checkOffloadCopy(stash->source.get(), stash->target);
      } else if (const auto *collective = action.AsCollective()) {
        checkCollective(*collective);
      } else if (const auto *signal = action.AsSignal()) {
        checkEvent(signal->event);
      } else if (const auto *wait = action.AsWait()) {
        checkEvent(wait->event);
      } else if (const auto *repeat = action.AsRepeat()) {
        require(repeat->count >= 0, "it repeats a negative number of times");
        checkSpan(repeat->counter, sizeof(int64_t));
        checkCommands(place, repeat->body);
      } else if (const auto *branch = action.AsIf()) {
        checkSpan(branch->predicate, 1);
        checkCommands(place, branch->body);
      } else {
        require(false, "its kind is unknown to this runtime");
      }
    }
  }

  void checkProgram(const std::string &name, const fb::ProgramT &program) {
    for (const auto &input : program.inputs) {
      checkTensor(*input);
      require(!input->shape.empty() && input->shape[0] >= program.batch_size &&
                  input->shape[0] - program.batch_size < program.micro_batches,
              "its first dimension is not the batch of {}", program.batch_size);
    }
    for (const auto &output : program.outputs) {
      checkTensor(*output);
      require(output->splits.empty(), "an output is split");
      if (name == "evaluate" && output->name.starts_with(kRowsPrefix))
        require(specOf(*output).elements() > 0 && !output->shape.empty() &&
                    output->shape[0] == program.batch_size,
                "its first dimension is not the batch of {}", program.batch_size);
      else if (name == "evaluate")
        require(output->shape.size() == 2 && output->shape[1] == 2,
                "an output of evaluation is not a list of quotients");
      else
        require(specOf(*output).elements() == 1, "an output of training is not a scalar");
    }
    place_ = name;
    require(name == "init" || program.batch_size > 0, "its batch is empty");
    require(program.micro_batches > 0, "it has no micro-batch");
    for (const auto &scalar : program.scalars)
      checkSpan(scalar->offset, sizeof(int64_t));
    for (const auto &check : program.checks)
      checkSpan(check->offset, sizeof(int64_t));
    checkCommands(name, program.commands);
  }

  const fb::PlanT &plan_;
  const std::string &path_;
  Mesh mesh_;
  std::string place_;
  std::set<std::string> stateNames_;
  /// For each kernel, the least size of each buffer; empty where only generated code knows.
  std::vector<std::vector<int64_t>> bufferBytes_;
};

} // namespace

void validatePlan(const fb::PlanT &plan, const std::string &path) { Validator(plan, path).run(); }

} // namespace dtc
