#include "compiler/precision/rounding.h"

#include "dialects/graph/carried.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/functions.h"
#include "dialects/graph/origin.h"
#include "support/glob.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

bool isFloat(Value value) { return isa<FloatType>(typeOf(value).getElementType()); }

bool needsExactOperands(Operation *op) {
  if (isCast(op)) {
    Type type = typeOf(op->getResult(0)).getElementType();
    return isa<IntegerType>(type) && !type.isInteger(1);
  }
  auto map = dyn_cast<MapOp>(op);
  return map && graph::needsExactOperands(map.getFunction());
}

/// An outer product, as of positions and frequencies, sums nothing and has nothing to gain.
bool sumsAnything(Product product) {
  return cast<Costed>(*product).getFlops() > 2 * typeOf(product->getResult(0)).getNumElements();
}

/// The op's operands. The argument of a scan comes from one input, or from any if it is carried.
ValueRange sourcesOf(Operation *op) {
  auto argument = dyn_cast<ArgumentOp>(op);
  if (!argument)
    return op->getOperands();
  const OperandRange inputs = op->getParentOp()->getOperands();
  return isCarried(argument) ? inputs : inputs.slice(argument.getIndex(), 1);
}

class Chooser {
public:
  Chooser(ModuleOp module, ArrayRef<std::string> keep) : states(module), keep(keep) {}

  void visit(ProgramOp program) {
    SmallVector<Operation *> ops;
    program.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (phaseOf(op) == Phase::Forward)
        ops.push_back(op);
    });
    // What one step of a scan needs exactly, the step before it must give exactly.
    for (size_t known = -1; std::exchange(known, rounding.exact.size()) != rounding.exact.size();)
      for (Operation *op : llvm::reverse(ops))
        findExact(op);
    for (Operation *op : ops) {
      findSources(op);
      choose(op);
      followImages(op);
    }
    // A weight that the model itself changes, as by a moving average, must keep small changes.
    for (WriteOp write : program.getOps<WriteOp>())
      if (!states.lookup<StateOp>(write.getState()).getTrainable())
        pinned.insert(write.getStateAttr().getAttr());
  }

  Rounding finish() && {
    rounding.weights.set_subtract(pinned);
    return std::move(rounding);
  }

private:
  void findExact(Operation *op) {
    if (auto scan = dyn_cast<ScanOp>(op)) {
      for (auto [result, step] : llvm::zip_equal(scan.getResults(), yieldOf(scan).getValues()))
        if (rounding.exact.contains(result))
          rounding.exact.insert(step);
      return;
    }
    if (auto argument = dyn_cast<ArgumentOp>(op); argument && rounding.exact.contains(argument)) {
      rounding.exact.insert(inputOf(argument));
      if (isCarried(argument))
        rounding.exact.insert(
            yieldOf(cast<Control>(op->getParentOp())).getValues()[argument.getIndex()]);
    }
    bool passesOn = !isa<Product>(op) && llvm::any_of(op->getResults(), [&](Value result) {
      return rounding.exact.contains(result);
    });
    if (passesOn || needsExactOperands(op))
      rounding.exact.insert_range(llvm::make_filter_range(op->getOperands(), isFloat));
  }

  void findSources(Operation *op) {
    auto read = dyn_cast<ReadOp>(op);
    Role role = read ? states.lookup<StateOp>(read.getState()).getRole() : Role::Constant;
    auto reads = [&](const DenseSet<Value> &values) {
      return llvm::any_of(sourcesOf(op), [&](Value value) { return values.contains(value); });
    };
    if (isa<InputOp, ScalarOp>(op) || role != Role::Constant || reads(varying))
      varying.insert_range(op->getResults());
    if (role == Role::Parameter || reads(learned))
      learned.insert_range(llvm::make_filter_range(op->getResults(), isFloat));
    if (role == Role::Parameter && isF32(read)) {
      weightsIn[read] = {read.getStateAttr().getAttr()};
      if (rounding.exact.contains(read))
        pinned.insert(read.getStateAttr().getAttr());
    }
    if (bringsRows(op) || reads(fromData))
      fromData.insert_range(op->getResults());
    followWeights(op);
  }

  /// A frozen matrix is also followed through arithmetic among weights, such as adding an adapter.
  void followWeights(Operation *op) {
    bool isArithmetic = isa<MapOp>(op) && !fromData.contains(op->getResult(0));
    auto argument = dyn_cast<ArgumentOp>(op);
    const bool isMoved = argument ? !isCarried(argument) : isa<Mover>(op) && !isa<GatherOp>(op);
    if (!isArithmetic && !isMoved)
      return;
    SmallVector<StringAttr, 1> weights = weightsAmong(sourcesOf(op));
    llvm::erase_if(weights, [&](StringAttr name) {
      auto state = states.lookup<StateOp>(name);
      DimsRef shape = cast<RankedTensorType>(state.getType()).getShape();
      return isArithmetic &&
             (state.getTrainable() || std::ssize(shape) - llvm::count(shape, 1) < 2);
    });
    if (!weights.empty())
      weightsIn[op->getResult(0)] = std::move(weights);
  }

  SmallVector<StringAttr, 1> weightsAmong(ValueRange values) const {
    SmallVector<StringAttr, 1> weights;
    for (Value value : values)
      for (StringAttr weight : weightsIn.lookup(value))
        if (!llvm::is_contained(weights, weight))
          weights.push_back(weight);
    return weights;
  }

  void choose(Operation *op) {
    if (auto lookup = dyn_cast<GatherOp>(op); lookup && shapeOf(lookup.getTable()).size() > 1)
      take(weightsAmong(lookup.getTable()), !isKept(op));
    auto product = dyn_cast<Product>(op);
    if (!product || !isF32(op->getResult(0)) || !sumsAnything(product))
      return;
    ValueRange multiplicands = op->getOperands().take_front(product.getNumMultiplicands());
    SmallVector<StringAttr, 1> weights = weightsAmong(multiplicands);
    // What is left out is a fixed linear map, such as a resampling, or work on the data alone.
    bool isLearned = !weights.empty() ||
                     (llvm::all_of(multiplicands, [&](Value x) { return varying.contains(x); }) &&
                      learned.contains(op->getResult(0)));
    bool isRounded = isLearned && !isKept(op) && !rounding.exact.contains(op->getResult(0));
    if (isRounded)
      rounding.products.push_back(product);
    if (isRounded && isa<ConvolveOp>(op))
      imageSources[op->getResult(0)] = op;
    take(weights, isRounded);
  }

  /// An image keeps its source through norms, activations, pools and views. A sum of images with
  /// two sources is a residual connection, and is a source itself. Any other mix of two, such as a
  /// gate times a recurrent cell, is no longer an image.
  void followImages(Operation *op) {
    if (!isa<MapOp, Mover, LayerOp>(op) || !isF32(op->getResult(0)))
      return;
    llvm::SmallSetVector<Operation *, 2> sources;
    for (Value operand : op->getOperands().take_front(isa<LayerOp>(op) ? 1 : op->getNumOperands()))
      if (isFloat(operand) && !operand.getDefiningOp<BroadcastOp>())
        sources.insert(imageSources.lookup(operand));
    if (sources.empty() || sources.contains(nullptr))
      return;
    Value result = op->getResult(0);
    auto map = dyn_cast<MapOp>(op);
    const bool isResidual = sources.size() > 1 && map && map.getFunction() == Function::Add;
    if (isResidual || sources.size() == 1 || isa<ConcatOp>(op))
      imageSources[result] = isResidual ? op : sources.front();
    // A pool reads several slices, and would keep the sum of their gradients in f32.
    const bool isPooled = map && imageSources.contains(result) &&
                          llvm::count_if(op->getUsers(), llvm::IsaPred<SliceOp>) > 1;
    if ((isResidual || isPooled) && !isKept(op) && !rounding.exact.contains(result))
      rounding.images.push_back(map);
  }

  void take(ArrayRef<StringAttr> weights, bool isRounded) {
    if (isRounded)
      rounding.weights.insert_range(weights);
    else
      pinned.insert_range(weights);
  }

  bool isKept(Operation *op) const {
    for (ScopeAttr scope = scopeOf(op); scope; scope = scope.getParent())
      for (const std::string &glob : keep)
        if (matchesGlob(glob, scope.getClassName().str()) ||
            (!scope.getPath().empty() && matchesGlob(glob, scope.getPath().str())))
          return true;
    return op->hasAttr(kKeepsF32);
  }

  SymbolTable states;
  ArrayRef<std::string> keep;
  Rounding rounding;
  /// Values that are no constants, floats that depend on a parameter, and what depends on an input.
  DenseSet<Value> varying, learned, fromData;
  /// The parameters that a value is made of.
  DenseMap<Value, SmallVector<StringAttr, 1>> weightsIn;
  /// For each image, the rounded convolution or the residual sum that it comes from.
  DenseMap<Value, Operation *> imageSources;
  /// Parameters that some use needs in f32.
  DenseSet<StringAttr> pinned;
};

} // namespace

Rounding chooseRounding(ModuleOp module, ArrayRef<std::string> keep) {
  Chooser chooser(module, keep);
  for (ProgramOp program : module.getOps<ProgramOp>())
    if (program.getKind() != ProgramKind::Init)
      chooser.visit(program);
  return std::move(chooser).finish();
}

} // namespace dtc
