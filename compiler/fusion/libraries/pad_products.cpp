// Tensor cores are fast only on rows that are multiples of 16 bytes. A product with other rows asks
// for one of its dimensions to be padded, and every op on that axis (see linked_dims.h) then works
// on padded tensors. With a vocabulary of 50,257:
//
//     logits = dot(x, w)          w' = pad(w)                           50,304 rows
//     p = softmax(logits)    =>   logits' = dot(x, w')                  its padding is 0
//     dx = dot(p, w)              p' = softmax(logits', masked to -inf) its padding is 0 again
//                                 dx = dot(p', w')
//
// Only the weight is copied. A tensor is padded with zeros where it enters such ops, and sliced
// where it leaves them, and both fuse into the kernels that read them. In between, padding may hold
// anything. It is masked where it enters a reduction or a product, unless it is known to be zero.
#include "compiler/fusion/libraries/linked_dims.h"
#include "compiler/fusion/libraries/product_layout.h"
#include "compiler/fusion/libraries/splat.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/functions.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PADPRODUCTS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// The elements of 16 bits that tensor cores take at a time.
constexpr int64_t kStep = kTensorCoreBytes / 2;

/// Long rows become whole lines of the cache, since that costs them little.
int64_t paddedSize(int64_t size) {
  constexpr int64_t kLong = 4096, kLine = 64;
  return static_cast<int64_t>(llvm::alignTo(size, size < kLong ? kStep : kLine));
}

/// The dimensions of a product's operand that have one role.
struct Side {
  Side(DotOp dot, Role role)
      : operand(dot->getOpOperand(role == kColumns)),
        dims(role == kContracted ? Dims(dot.getLhsContracted())
                                 : dot.getFreeDims(role == kColumns)) {
    llvm::erase_if(dims, [&](int64_t dim) { return sizeOf(dim) == 1; });
  }

  int64_t sizeOf(int64_t dim) const { return shapeOf(operand.get())[dim]; }
  int64_t length() const { return product(pick(shapeOf(operand.get()), dims)); }

  /// Padding any dimension aligns the whole side, so it is the one that grows least.
  int64_t cheapestDim() const {
    return *llvm::min_element(llvm::reverse(dims), [&](int64_t x, int64_t y) {
      return paddedSize(sizeOf(x)) * sizeOf(y) < paddedSize(sizeOf(y)) * sizeOf(x);
    });
  }

  OpOperand &operand;
  Dims dims;
};

class Padder {
public:
  Padder(ProgramOp program, bool tf32)
      : program(program), tf32(tf32),
        links(program, [&](DotOp dot) { return usesTensorCores(dot, tf32); }) {}

  /// Returns whether anything was padded.
  bool run() {
    program.walk([&](DotOp dot) {
      if (usesTensorCores(dot, tf32))
        chooseAxes(dot);
    });
    if (!padded.empty())
      rewrite(*program.getBody());
    return !padded.empty();
  }

private:
  //===--- Choosing ---===//

  void chooseAxes(DotOp dot) {
    const ProductLayout best = findLayout(dot, /*prefersAligned=*/false);
    if (best.isAligned())
      return;
    bool hasChosen = false;
    auto choose = [&](const Side &side, int64_t dim) {
      if (side.sizeOf(dim) % kStep == 0)
        return;
      padded.insert(links.axesOf(side.operand)[dim]);
      hasChosen = true;
    };
    for (Matrix matrix : {kA, kB, kC})
      if (std::optional<Role> role = best.oddSideOf(matrix)) {
        // If the side's outer dimensions are batches, only its innermost is the matrix's.
        const Side side(dot, *role);
        const bool isWhole = best.loopOf(*role).size == side.length();
        choose(side, isWhole ? side.cheapestDim() : *llvm::max_element(side.dims));
      }
    // What is left are odd offsets and strides. Dense copies cure those, if no side is odd.
    if (hasChosen || findLayout(dot, /*prefersAligned=*/true).isAligned())
      return;
    for (Role role : {kRows, kColumns, kContracted})
      if (const Side side(dot, role); side.length() % kStep != 0)
        choose(side, side.cheapestDim());
  }

  Dims paddedShape(Value tensor, DimsRef axes) const {
    Dims shape(shapeOf(tensor));
    for (auto [size, axis] : llvm::zip(shape, axes))
      if (padded.contains(axis))
        size = paddedSize(size);
    return shape;
  }

  //===--- Padding and masking ---===//

  /// What all of a padded tensor's padding holds, if that is known.
  std::optional<Number> fillOf(Value tensor) const {
    auto found = fills.find(tensor);
    return found == fills.end() ? splatOf(tensor) : found->second;
  }

  Value withFill(Value tensor, std::optional<Number> fill) {
    if (fill)
      fills[tensor] = *fill;
    return tensor;
  }

  /// The tensor under a shape that is no smaller than its own.
  Value resize(Builder &b, Value tensor, DimsRef shape) {
    if (shapeOf(tensor) == shape)
      return tensor;
    const std::pair key(tensor, Type(typeOf(tensor).clone(shape)));
    if (!resized.contains(key)) {
      Value result = resizeAnew(b, tensor, shape);
      resized[key] = result;
    }
    return resized.at(key);
  }

  Value resizeAnew(Builder &b, Value tensor, DimsRef shape) {
    if (auto repeated = tensor.getDefiningOp<BroadcastOp>()) {
      Value input = resize(b, repeated.getInput(), pick(shape, repeated.getDims()));
      const Dims added = otherDims(std::ssize(shape), repeated.getDims());
      const bool repeatsMore = pick(shape, added) != pick(shapeOf(tensor), added);
      Value result = broadcast({b, input}, shape, repeated.getDims());
      if (input == repeated.getInput())
        repeatingReal.insert(result);
      return withFill(result, repeatsMore ? std::nullopt : fillOf(input));
    }
    if (tensor.getDefiningOp<IotaOp>() && shape.size() == 1)
      return IotaOp::create(b, typeOf(tensor).clone(shape));
    const Dims starts(shape.size(), 0), steps(shape.size(), 1);
    Value whole = wholes.lookup_or(tensor, tensor);
    Dims common(shape);
    for (auto [size, given] : llvm::zip_equal(common, shapeOf(whole)))
      size = std::min(size, given);
    const bool keepsPadding = DimsRef(common) != shapeOf(tensor);
    Value result = pad(slice({b, whole}, starts, steps, common), starts, steps, shape);
    return !keepsPadding || fillOf(whole) == Number() ? withFill(result, Number()) : result;
  }

  /// `x`, with `fill` wherever it lies outside `shape`.
  Value mask(Tensor x, DimsRef shape, Number fill) {
    if (x.shape() == shape || fillOf(x) == fill)
      return x;
    Builder &b = x.builder();
    Tensor isReal;
    for (int64_t dim : range(0, x.rank())) {
      if (x.shape()[dim] == shape[dim])
        continue;
      // A kernel tests the bounds of a pad in 32 bits, and would compare an iota in 64.
      Tensor all = broadcastTo(constant(b, Number::ofInteger(1), b.getI1Type()), {shape[dim]});
      Tensor along = broadcast(padAlong(all, 0, 0, x.shape()[dim] - shape[dim]), x.shape(), {dim});
      isReal = isReal.value() ? map(Function::And, {isReal, along}) : along;
    }
    return withFill(select(isReal, x, constant(b, fill, x.elementType())), fill);
  }

  /// Whether a product reads the tensor's memory, with its padding.
  bool isMultiplied(Value tensor) const {
    return llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      if (links.axesOf(use).empty())
        return false;
      if (auto loop = dyn_cast<LoopOp>(user))
        return llvm::any_of(bodyOf(loop).getOps<ArgumentOp>(), [&](ArgumentOp argument) {
          return !isCarried(argument) && inputOf(argument) == tensor && isMultiplied(argument);
        });
      return isa<DotOp>(user) || (isa<View, BarrierOp>(user) && isMultiplied(user->getResult(0)));
    });
  }

  //===--- Rewriting ---===//

  void rewrite(Block &code) {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(code))) {
      Builder b(originOf(op), op);
      const bool readsOnlyZeros = padOperands(b, op);
      if (isa<Control, FuncOp>(op))
        rewrite(op->getRegion(0).front());
      b.setInsertionPointAfter(op);
      for (Value result : op->getResults())
        if (Dims shape = paddedShape(result, links.axesOf(result));
            DimsRef(shape) != shapeOf(result))
          padResult(b, withFill(result, fillMadeBy(op, readsOnlyZeros)), shape);
    }
  }

  /// Returns whether their padding is all zeros.
  bool padOperands(Builder &b, Operation *op) {
    bool areZeros = true;
    for (OpOperand &use : op->getOpOperands()) {
      const Dims shape(shapeOf(use.get()));
      Tensor x(b, resize(b, use.get(), paddedShape(use.get(), links.axesOf(use))));
      if (x.shape() == DimsRef(shape))
        continue;
      if (isa<DotOp>(op))
        x = x.wrap(mask(x, shape, Number()));
      if (auto reduce = dyn_cast<ReduceOp>(op))
        x = x.wrap(maskFor(reduce, x));
      areZeros &= fillOf(x) == Number();
      use.set(x);
    }
    if (auto scatter = dyn_cast<ScatterOp>(op))
      keepClamp(b, scatter);
    return areZeros;
  }

  /// `x` is the padded operand, which the reduction does not have yet.
  Value maskFor(ReduceOp reduce, Tensor x) {
    Value real = reduce.getInput();
    Dims counted(x.shape());
    for (int64_t dim : reduce.getDims())
      counted[dim] = shapeOf(real)[dim];
    Value masked = mask(x, counted, identityOf(reduce.getReduction(), x.elementType()));
    // The rest of a softmax reads this too. Then its exponentials need no mask, and a kernel can
    // sum them while it looks for their maximum.
    if (reduce.getReduction() == Reduction::Max && DimsRef(counted) == shapeOf(real) &&
        !isMultiplied(real))
      resized[{real, masked.getType()}] = masked;
    return masked;
  }

  /// A scatter clamps its indices. They must still end at the last real row, and not in the
  /// padding.
  void keepClamp(Builder &b, ScatterOp scatter) {
    const int64_t dim = scatter.getBatchDims(), length = shapeOf(scatter)[dim];
    if (paddedShape(scatter, links.axesOf(scatter.getResult()))[dim] == length)
      return;
    Tensor indices(b, scatter.getIndices());
    scatter.getIndicesMutable().set(
        map(Function::Min,
            {indices, constant(b, Number::ofInteger(length - 1), indices.elementType())}));
  }

  std::optional<Number> fillMadeBy(Operation *op, bool readsOnlyZeros) const {
    if (auto argument = dyn_cast<ArgumentOp>(op))
      return isCarried(argument) ? std::nullopt : fillOf(inputOf(argument));
    if (auto map = dyn_cast<MapOp>(op)) {
      // The shift of a softmax. If that is not finite, neither are the real elements.
      const Number lowest = Number::ofReal(-std::numeric_limits<double>::infinity());
      if (map.getFunction() == Function::Sub && fillOf(map.getOperand(0)) == lowest &&
          repeatingReal.contains(map.getOperand(1)))
        return lowest;
      SmallVector<Number, 3> operands;
      for (std::optional<Number> fill :
           llvm::map_range(map.getInputs(), [&](Value input) { return fillOf(input); })) {
        if (!fill)
          return std::nullopt;
        operands.push_back(*fill);
      }
      return apply(map.getFunction(), operands, typeOf(map.getInputs().back()).getElementType(),
                   map.getType().getElementType());
    }
    return readsOnlyZeros && !isa<ReduceOp, LoopOp>(op) ? std::optional(Number()) : std::nullopt;
  }

  /// Readers get a slice of the true shape. The paddable ones later replace it by the padded
  /// tensor.
  void padResult(Builder &b, Value result, DimsRef shape) {
    const Dims real(shapeOf(result));
    const auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    // Masked here and not at the product, so that only the masked tensor is stored.
    const bool needsZeros = isMultiplied(result);
    result.setType(typeOf(result).clone(shape));
    Value whole = needsZeros ? mask({b, result}, real, Number()) : result;
    Value part = slice({b, whole}, Dims(real.size(), 0), Dims(real.size(), 1), real);
    wholes[part] = whole;
    for (OpOperand *use : uses)
      use->set(part);
  }

  ProgramOp program;
  bool tf32;
  LinkedDims links;
  DenseSet<int64_t> padded;
  /// For the slice that stands in for a result, the padded result.
  DenseMap<Value, Value> wholes;
  DenseMap<std::pair<Value, Type>, Value> resized;
  DenseMap<Value, Number> fills;
  /// Broadcasts whose padding only repeats real elements.
  DenseSet<Value> repeatingReal;
};

struct PadProducts : impl::PadProductsBase<PadProducts> {
  using Base::Base;

  void runOnOperation() override {
    if (!Target::of(getOperation()).products.hasTensorCores)
      return;
    // Padding changes which views strides can describe, so a product may need another side padded.
    // Each round makes a dimension a multiple of kStep for good, so the rounds end.
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      do {
        const SmallVector<Block *> blocks = blocksOf(program);
        for (Block *code : llvm::reverse(blocks))
          eraseUnusedOps(*code);
      } while (Padder(program, tf32).run());
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
