#include "compiler/fusion/access.h"
#include "compiler/fusion/kernel_table.h"
#include "compiler/passes.h"
#include "dialects/graph/attention.h"
#include "support/attention_buffers.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FORMATTENTION
#include "compiler/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;
using enum AttentionBuffer::Role;

/// cuDNN moves 16 bytes at a time, and takes no wider heads on every GPU.
constexpr int64_t kCudnnStep = 8, kCudnnWidest = 128;
/// Past this much scratch memory, heads take turns.
constexpr int64_t kCudnnScratchLimit = int64_t{256} << 20;

AttentionShape describe(const Attention &x, bool isGradient, bool isCudnn) {
  auto dtype = [](Value tensor) { return dtypeOf(typeOf(tensor).getElementType()); };
  return {.dtype = dtype(x.query),
          .isGradient = isGradient,
          .queries = x.queries(),
          .keys = x.keys(),
          .keyWidth = shapeOf(x.key).back(),
          .valueWidth = shapeOf(x.value).back(),
          .isCausal = x.isCausal,
          .mask = x.mask ? std::optional(dtype(x.mask)) : std::nullopt,
          .drops = x.dropout > 0,
          .isCudnn = isCudnn};
}

/// cuDNN's dropout would draw other numbers, and its masks treat a row of -inf otherwise.
bool hasKernel(const AttentionShape &shape, int64_t heads) {
  if (!shape.isCudnn)
    return shape.dtype != DType::F64 && shape.mask != DType::F64;
  if (heads * shape.cudnnScratchPerHead() > kCudnnScratchLimit &&
      shape.queries % AttentionShape::kCudnnQueryStep != 0)
    return false;
  return dtc::bytesOf(shape.dtype) == 2 && !shape.mask && !shape.drops && shape.queries > 1 &&
         shape.keys >= shape.queries && shape.keyWidth == shape.valueWidth &&
         shape.keyWidth % kCudnnStep == 0 && shape.keyWidth <= kCudnnWidest;
}

int64_t cudnnScratchBytes(const AttentionShape &shape, int64_t heads) {
  int64_t each = shape.cudnnScratchPerHead();
  return AttentionShape::kCudnnScratchBase +
         std::max(each, std::min(heads * each, kCudnnScratchLimit));
}

/// Finds strides for the kernel's buffers. The axes are the batch's, and then two for each buffer.
class LayoutFinder {
public:
  struct Buffer {
    AttentionBuffer description;
    Value tensor;
    bool isOutput;
    /// Otherwise it is dense, whatever views lie beside it.
    bool followsViews = false;
    Dims layout;
  };

  LayoutFinder(DimsRef batch, bool isCudnn) : batchSizes(batch), isCudnn(isCudnn) {}

  /// Lets each buffer follow its views if the earlier ones still can. A dense mask may be far
  /// larger than the rest, so it goes first.
  void find() {
    auto order = llvm::to_vector(llvm::make_pointer_range(buffers));
    llvm::stable_sort(order, [](Buffer *a, Buffer *b) {
      return a->description.role == kMask && b->description.role != kMask;
    });
    for (Buffer *buffer : order) {
      buffer->followsViews = !isCudnn || buffer->description.role != kStatistics;
      buffer->followsViews &= tryLayouts();
    }
    tryLayouts();
    for (auto [buffer, tensor] : llvm::zip_equal(buffers, reached))
      buffer.tensor = tensor;
  }

  SmallVector<Buffer> buffers;
  Dims batch;

private:
  bool tryLayouts() {
    Dims sizes(batchSizes);
    for (const Buffer &buffer : buffers)
      sizes.append({buffer.description.rows, buffer.description.columns});
    Space space(sizes);
    bool isLinear = true;
    auto giveUp = [&](const Index &, int64_t) {
      isLinear = false;
      return Division();
    };
    SmallVector<Access> accesses;
    do {
      accesses.clear();
      for (auto [number, buffer] : llvm::enumerate(buffers)) {
        Dims axes =
            join({range(0, std::ssize(batchSizes)), {rowAxis(number), rowAxis(number) + 1}});
        Position position = space.at(buffer.description.role == kSeed ? Dims() : axes);
        auto follow = buffer.isOutput ? followTransposes : followViews;
        accesses.push_back(buffer.followsViews ? follow(buffer.tensor, position, space, giveUp)
                                               : Access{buffer.tensor, position.flatten()});
      }
    } while (isLinear && space.refine());
    reached = llvm::map_to_vector(accesses, [](const Access &access) { return access.tensor; });
    return isLinear && llvm::all_of(llvm::seq(buffers.size()), [&](size_t number) {
             return readLayout(space, number, accesses[number].place);
           });
  }

  int64_t rowAxis(size_t buffer) const {
    return std::ssize(batchSizes) + 2 * static_cast<int64_t>(buffer);
  }

  bool readLayout(const Space &space, size_t number, const Index &place) {
    Buffer &buffer = buffers[number];
    batch.clear();
    buffer.layout = {place.constant};
    std::array<Dims, 2> inMatrix;
    for (auto [loop, size] : llvm::enumerate(space.loopSizes())) {
      int64_t axis = space.axisOf(loop);
      if (axis < std::ssize(batchSizes)) {
        batch.push_back(size);
        buffer.layout.push_back(place.multipleOf(loop));
      } else if (axis == rowAxis(number) || axis == rowAxis(number) + 1) {
        inMatrix[axis - rowAxis(number)].push_back(place.multipleOf(loop));
      }
    }
    if (inMatrix[0].size() > 1 || inMatrix[1].size() > 1)
      return false;
    buffer.layout.push_back(inMatrix[0].empty() ? 0 : inMatrix[0].front());
    buffer.layout.push_back(inMatrix[1].empty() ? 1 : inMatrix[1].front());
    if (isCudnn && buffer.description.role != kStatistics &&
        (place.constant % kCudnnStep != 0 ||
         llvm::any_of(DimsRef(buffer.layout).drop_front().drop_back(),
                      [](int64_t stride) { return stride == 0 || stride % kCudnnStep != 0; })))
      return false;
    return *llvm::min_element(buffer.layout) >= 0 &&
           (!buffer.description.needsContiguousRows() || buffer.layout.back() == 1);
  }

  DimsRef batchSizes;
  bool isCudnn;
  SmallVector<Value> reached;
};

/// cuDNN keeps only a shift, which goes with a factor of 1.
Tensor shiftsOf(Tensor statistics) {
  auto column = [&](int64_t i) { return sliceAlong(statistics, statistics.rank() - 1, i, 1); };
  return column(0) - map(Function::Log, {column(1)});
}

void replaceWithCall(Operation *op, const Attention &x, const AttentionShape &shape,
                     KernelTable &table) {
  Builder b(op->getLoc(), op);
  LayoutFinder finder(x.batch(), shape.isCudnn);
  std::vector<AttentionBuffer> descriptions = shape.buffers();
  for (auto [description, tensor] :
       llvm::zip_equal(descriptions, llvm::concat<Value>(ValueRange(op->getOperands()),
                                                         ValueRange(op->getResults())))) {
    bool isOutput = tensor.getDefiningOp() == op;
    bool isConverted = shape.isCudnn && description.role == kStatistics && !isOutput;
    finder.buffers.push_back(
        {description, isConverted ? shiftsOf({b, tensor}).value() : tensor, isOutput});
  }
  finder.find();

  SmallVector<Attribute> layouts;
  SmallVector<Value> inputs, outputs;
  SmallVector<Type> types;
  for (const auto &buffer : finder.buffers) {
    layouts.push_back(b.getDenseI64ArrayAttr(buffer.layout));
    (buffer.isOutput ? outputs : inputs).push_back(buffer.tensor);
    if (buffer.isOutput)
      types.push_back(buffer.tensor.getType());
  }
  bool givesShifts = shape.isCudnn && !shape.isGradient;
  if (givesShifts)
    types.back() = typeOf(outputs.back()).clone(join({x.batch(), {x.queries(), 1}}));
  int64_t scratch = shape.isCudnn ? cudnnScratchBytes(shape, product(x.batch())) : 0;
  if (scratch)
    types.push_back(RankedTensorType::get({scratch}, b.getI8Type()));

  Builder detached(op->getLoc(), op->getContext());
  StringRef name =
      table.add(kernel::AttentionOp::create(
                    detached, "attention", cast<FloatType>(typeOf(x.query).getElementType()),
                    shape.isGradient, finder.batch, shape.queries, shape.keys, shape.keyWidth,
                    shape.valueWidth, APFloat(x.scale), shape.isCausal, b.getArrayAttr(layouts),
                    x.mask ? TypeAttr::get(typeOf(x.mask).getElementType()) : nullptr,
                    APFloat(x.dropout), scratch)
                    .getOperation());
  SmallVector<Value> results = kernel::CallOp::create(b, types, name, inputs, {1}).getResults();
  if (givesShifts && !outputs.back().use_empty()) {
    Tensor shifts(b, results[1]);
    results[1] = concat({shifts, fullLike(shifts, 1)}, shifts.rank() - 1);
  }
  for (auto [output, result] : llvm::zip(outputs, results)) {
    output.replaceAllUsesWith(result);
    for (Operation *view = output.getDefiningOp(); view != op;)
      std::exchange(view, view->getOperand(0).getDefiningOp())->erase();
  }
  op->erase();
}

struct FormAttention : impl::FormAttentionBase<FormAttention> {
  using Base::Base;

  void runOnOperation() override {
    KernelTable table(getOperation());
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<AttentionOp, AttentionGradientOp>(op))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      auto gradient = dyn_cast<AttentionGradientOp>(op);
      Attention x = gradient ? Attention::of(gradient) : Attention::of(cast<AttentionOp>(op));
      AttentionShape shape = describe(x, gradient != nullptr, cudnn);
      if (hasKernel(shape, product(x.batch())))
        replaceWithCall(op, x, shape, table);
    }
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
