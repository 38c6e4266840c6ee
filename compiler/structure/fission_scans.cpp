// Loop fission: what a scan does not need for its recurrence runs outside, for all steps at once.
//
//   scan t:                              xw = dot(x, w)               a product of an input
//     h = tanh(dot(x[t], w) + h)         scan t:
//     y[t] = dot(h, v)             =>      h = hs[t] = tanh(xw[t] + h)
//     sum += dot(h, x[t])                y   = dot(hs, v)             a product for an output
//                                        sum += dot(hs, x)            contracted over t as well
//
// One large product is faster than many small ones. And a sum over the batch, such as a weight's
// gradient or a loss, would keep the scan from being split by rows.
#include "compiler/structure/passes.h"
#include "compiler/structure/vectorize.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/scan_builder.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_FISSIONSCANS
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

bool isMap(Operation *op, Function function) {
  auto map = dyn_cast<MapOp>(op);
  return map && map.getFunction() == function;
}

/// The terms of `sum`, through the additions that nothing else uses.
void addTerms(Value sum, SmallVectorImpl<Value> &terms) {
  Operation *op = sum.getDefiningOp();
  if (!isMap(op, Function::Add) || !sum.hasOneUse()) {
    terms.push_back(sum);
    return;
  }
  for (Value operand : op->getOperands())
    addTerms(operand, terms);
}

/// Whether a sum over the steps may as well be taken of the op's one operand.
bool isLinear(Operation *op) {
  return isa<TransposeOp, ReshapeOp, SliceOp, PadOp>(op) || isMap(op, Function::Neg);
}

class Fission {
public:
  explicit Fission(ScanBuilder &scan) : scan(scan), b(scan.b) {}

  void run() {
    removeMarksAndRepeats();
    analyze();
    hoistProducts();
    analyze();
    chooseSunkOps();
    sinkResults();
  }

private:
  /// A sliced input that only repeats one value over time is an invariant.
  void removeMarksAndRepeats() {
    for (Operation *op : scan.stepOps())
      if (auto mark = dyn_cast<LayerOp>(op))
        mark.replaceAllUsesWith(mark.getInput());
    for (auto [whole, step] :
         llvm::drop_begin(llvm::zip_equal(scan.inputs(), scan.arguments()), scan.numCarried())) {
      auto repeated = whole.getDefiningOp<BroadcastOp>();
      if (!repeated || llvm::is_contained(repeated.getDims(), 0))
        continue;
      const auto dims =
          llvm::map_to_vector(repeated.getDims(), [](int64_t dim) { return dim - 1; });
      Builder early(originOf(repeated), step.getDefiningOp());
      Value(step).replaceAllUsesWith(broadcast({early, repeated.getInput()}, shapeOf(step), dims));
    }
  }

  void analyze() {
    ops = scan.stepOps();
    varying = {scan.arguments().begin(), scan.arguments().end()};
    stacks.clear();
    movable.clear();
    for (auto [whole, step] :
         llvm::drop_begin(llvm::zip_equal(scan.inputs(), scan.arguments()), scan.numCarried()))
      stacks[step] = whole;
    for (Operation *op : ops) {
      varying.insert_range(op->getResults());
      if (isVectorizable(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
            return !varying.contains(operand) || stacks.contains(operand) ||
                   movable.contains(operand.getDefiningOp());
          }))
        movable.insert(op);
    }
  }

  bool isVectorizable(Operation *op) const {
    return canVectorize(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                          return varying.contains(operand);
                        }));
  }

  static bool isUnbatchedProduct(Operation *op) {
    auto product = dyn_cast<DotOp>(op);
    return product ? product.getLhsBatch().empty() : isa<ConvolveOp>(op);
  }

  void hoistProducts() {
    for (Operation *op : ops) {
      if (!movable.contains(op) || !isUnbatchedProduct(op) ||
          llvm::all_of(op->getOperands(), [&](Value x) { return varying.contains(x); }))
        continue;
      const Value whole = stackFor(op->getResult(0)), step = scan.slice(whole);
      op->getResult(0).replaceAllUsesWith(step);
      varying.insert(step);
      stacks[step] = whole;
    }
  }

  /// The terms that each step adds to a carried value, if that is all that happens to it.
  SmallVector<Value> termsAddedTo(int64_t carried) const {
    const Value current = scan.arguments()[carried];
    SmallVector<Value> terms;
    addTerms(scan.yields()[carried], terms);
    if (!current.hasOneUse() || !llvm::is_contained(terms, current))
      return {};
    llvm::erase(terms, current);
    return terms;
  }

  /// From here on, the movable ops are those that run after the scan. Dimension 0 is as a rule the
  /// batch. Other reductions stay, since their operands would take more memory than their results.
  void chooseSunkOps() {
    for (int64_t carried : range(0, scan.numCarried()))
      if (termsAddedTo(carried).empty())
        recurrent.insert(scan.yields()[carried].getDefiningOp());
    for (Operation *op : llvm::reverse(ops))
      if (recurrent.contains(op))
        for (Value operand : op->getOperands())
          recurrent.insert(operand.getDefiningOp());

    DenseSet<Operation *> sunk;
    for (Operation *op : ops) {
      const bool reducesRows =
          isa<ReduceOp, CountOp>(op) &&
          llvm::is_contained(op->getAttrOfType<DenseI64ArrayAttr>("dims").asArrayRef(), 0);
      const bool followsSunk = llvm::any_of(
          op->getOperands(), [&](Value operand) { return sunk.contains(operand.getDefiningOp()); });
      if (recurrent.contains(op))
        movable.erase(op);
      else if (isVectorizable(op) && (isUnbatchedProduct(op) || reducesRows || followsSunk))
        sunk.insert(op);
    }
    movable.insert_range(sunk);
  }

  void sinkResults() {
    const int64_t results = std::ssize(scan.results());
    SmallVector<int64_t> replaced;
    for (int64_t index : range(scan.numCarried(), results)) {
      const Value step = scan.yields()[index];
      if (!varying.contains(step) || movable.contains(step.getDefiningOp()))
        replaced.push_back(index);
      else
        stacks.try_emplace(step, scan.results()[index]);
    }
    for (int64_t index : replaced)
      replaceResult(index, [&] { return stackFor(scan.yields()[index]); });
    for (int64_t carried : range(0, scan.numCarried()))
      sinkSum(carried);
    mergeEqualSums();
  }

  /// The two biases of an LSTM have one gradient, for example.
  void mergeEqualSums() {
    DenseMap<Value, Value> totals;
    for (int64_t carried : range(0, scan.numCarried())) {
      const SmallVector<Value> terms = termsAddedTo(carried);
      Value total = scan.results()[carried];
      if (terms.size() == 1 && matchSplat(scan.inputs()[carried]) == Number())
        if (const auto [known, isNew] = totals.try_emplace(terms.front(), total); !isNew)
          total.replaceAllUsesWith(known->second);
    }
  }

  /// `build` may use the old result.
  void replaceResult(int64_t index, function_ref<Value()> build) {
    const auto uses = llvm::to_vector(llvm::make_pointer_range(scan.results()[index].getUses()));
    const Value replacement = build();
    for (OpOperand *use : uses)
      use->set(replacement);
  }

  void sinkSum(int64_t carried) {
    Tensor inside(b, scan.arguments()[carried]);
    SmallVector<Value> sums, kept;
    for (Value term : termsAddedTo(carried)) {
      const Value sum = sumOverSteps(term);
      (sum ? sums : kept).push_back(sum ? sum : term);
    }
    if (sums.empty())
      return;
    b.setOrigin(originOf(scan.yields()[carried]));
    for (Value term : kept)
      inside = inside + inside.wrap(term);
    scan.setNext(carried, inside);
    replaceResult(carried, [&] {
      const Value rest = kept.empty() ? scan.inputs()[carried] : scan.results()[carried];
      if (matchSplat(rest) != Number())
        sums.push_back(rest);
      Tensor total(b, sums.front());
      for (Value sum : llvm::drop_begin(sums))
        total = total + total.wrap(sum);
      return total.value();
    });
  }

  /// Null if the term had better be added up within the scan.
  Value sumOverSteps(Value term) {
    Operation *op = term.getDefiningOp();
    if (!varying.contains(term))
      return nullptr;
    if (isLinear(op) && !stacks.contains(term)) {
      const Value sum = sumOverSteps(op->getOperand(0));
      if (!sum)
        return nullptr;
      Operation *copy = b.clone(*op);
      copy->setOperand(0, sum);
      return copy->getResult(0);
    }
    if (canContractSteps(op) && !recurrent.contains(op)) {
      const auto operands =
          llvm::map_to_vector(op->getOperands(), [&](Value operand) { return stackFor(operand); });
      b.setOrigin(originOf(op));
      return contractSteps(b, op, operands);
    }
    if (!movable.contains(op))
      return nullptr;
    const Value stack = stackFor(term);
    b.setOrigin(originOf(op));
    return reduce(Reduction::Sum, {b, stack}, {0});
  }

  /// Whether the value's stack is there anyway, but for a view or a cast.
  bool isOutside(Value value) const {
    Operation *op = value.getDefiningOp();
    return stacks.contains(value) ||
           (varying.contains(value) && (isa<View, CountOp>(op) || isCast(op)) &&
            isOutside(op->getOperand(0)));
  }

  /// The values that `value` takes in all the steps.
  Value stackFor(Value value) {
    if (const Value known = stacks.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    Value stack;
    if (!varying.contains(value)) {
      stack = stackOf(b, {value, /*isStacked=*/false}, scan.steps);
    } else if (movable.contains(op) || isOutside(value) || isWidening(op) || isa<BroadcastOp>(op)) {
      const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return varying.contains(operand) ? Steps{stackFor(operand), true} : Steps{operand, false};
      });
      b.setOrigin(originOf(op));
      stack = vectorize(b, op, operands, scan.steps);
    } else {
      b.setOrigin(originOf(op));
      stack = scan.stack(value, b);
    }
    return stacks[value] = stack;
  }

  ScanBuilder &scan;
  Builder &b;
  SmallVector<Operation *> ops;
  /// The values that differ from step to step, and the stacks that some of them have outside.
  DenseSet<Value> varying;
  DenseMap<Value, Value> stacks;
  /// The ops that may run outside. At first they are those that depend on no carried value.
  DenseSet<Operation *> movable;
  /// The ops that the next step depends on.
  DenseSet<Operation *> recurrent;
};

struct FissionScans : impl::FissionScansBase<FissionScans> {
  void runOnOperation() override {
    rebuildScans(getOperation(), [](ScanBuilder &scan) { Fission(scan).run(); });
  }
};

} // namespace
} // namespace dtc
