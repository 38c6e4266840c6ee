// A metric is a function of reductions over the rows, as sqrt(sum(errors) / count) is. Each such
// reduction gets a state that holds it over all the batches so far, and the function is applied to
// those. So after the last batch the program gives the metric of the whole set.
#include "compiler/batch/draws.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/broadcasted.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/functions.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_TOTALMETRICS
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

/// How a value depends on the batch.
enum class Kind : uint8_t {
  /// Not at all.
  Fixed,
  /// It is a sum of what each row contributes, so it grows with the number of rows.
  Total,
  /// It has rows, or is another function of reductions over them.
  Other,
  /// It depends on the batch by neither way, as x[0] does, or a draw that is tied to no row. Such
  /// a value has no counterpart for the whole set.
  OfBatch,
};

/// The number that fills a tensor, though constants have not been folded yet.
std::optional<double> numberIn(Value x) {
  x = Broadcasted::of(x).value;
  if (isCast(x.getDefiningOp()))
    return numberIn(x.getDefiningOp()->getOperand(0));
  std::optional<Number> splat = matchSplat(x);
  return splat ? std::optional(splat->real + static_cast<double>(splat->integer)) : std::nullopt;
}

/// Totals over a large set need all the bits that there are.
Type widened(Type type) {
  if (isa<FloatType>(type))
    return Float64Type::get(type.getContext());
  return type.isInteger(1) ? type : IntegerType::get(type.getContext(), 64);
}

Tensor widened(Tensor x) { return convert(x, widened(x.elementType())); }

class MetricTotaller {
public:
  explicit MetricTotaller(ProgramOp program)
      : program(program), batchSize(program.getBatchSize()), rows(program),
        draws(drawnPositionsIn(program)), b(originOf(program), program.getContext()) {
    for (Operation &op : *program.getBody()) {
      kinds[&op] = classify(&op);
      if (batchSize > 1 && dividesByRows(&op) && Tensor(b, op.getResult(0)).isFloat())
        quotients.push_back(&op);
    }
  }

  void rewrite(OutputOp output) {
    b.setOrigin(originOf(output));
    b.setInsertionPoint(output);
    output.getValueMutable().set(wholeOf(output.getValue()).value());
  }

  /// Makes the constant in total / x.shape[0] follow the real rows wherever the batch's own
  /// quotient is still used, as in x - x.sum(0) / x.shape[0]. Call it after all of `rewrite`.
  void divideByRealRows() {
    for (Operation *op : quotients) {
      const auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
      b.setOrigin(originOf(op));
      b.setInsertionPointAfter(op);
      const Tensor quotient(b, op->getResult(0));
      const Tensor share = convert(realRows(b), b.getF64Type()) / static_cast<double>(batchSize);
      const Value corrected = quotient / convert(share, quotient.elementType());
      for (OpOperand *use : uses)
        use->set(corrected);
    }
  }

private:
  Kind kindOf(Value value) const { return kinds.lookup(value.getDefiningOp()); }

  Kind classify(Operation *op) const {
    if (auto count = dyn_cast<CountOp>(op))
      return rows.rowPartsIn(count) == 0 ? Kind::Fixed : Kind::Total;
    if (SmallVector<Cut> cuts = rows.reductionsOverRows(op); !cuts.empty())
      return cuts.front().reduction == Reduction::Sum ? Kind::Total : Kind::Other;
    if (countsRows(op))
      return Kind::Total;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return kindOf(v); });
    auto hasRows = [&](Value v) { return !rows.rowsOf(v).empty(); };
    if (bringsRows(op) || llvm::is_contained(draws, op) ||
        llvm::is_contained(operands, Kind::OfBatch) ||
        llvm::any_of(op->getOperands(),
                     [&](Value v) { return kindOf(v) == Kind::Other && hasRows(v); }))
      return llvm::any_of(op->getResults(), hasRows) ? Kind::Other : Kind::OfBatch;
    if (llvm::is_contained(operands, Kind::Other))
      return Kind::Other;
    if (!llvm::is_contained(operands, Kind::Total))
      return Kind::Fixed;
    auto totals = llvm::map_to_vector(operands, [](Kind kind) { return kind == Kind::Total; });
    auto shardable = dyn_cast<Shardable>(op);
    auto map = dyn_cast<MapOp>(op);
    bool isLinear = isCast(op) || (map && map.getFunction() == Function::Detach) ||
                    (shardable && shardable.carriesPendingSum(totals));
    return isLinear && !dividesByRows(op) ? Kind::Total : Kind::Other;
  }

  /// A model that writes ones_like(labels).sum() means the rows, but nothing ties those ones to
  /// them. So a sum of one number over a first dimension of the batch's size is taken for that.
  bool countsRows(Operation *op) const {
    auto sum = dyn_cast<ReduceOp>(op);
    return sum && sum.getReduction() == Reduction::Sum && llvm::is_contained(sum.getDims(), 0) &&
           shapeOf(sum.getInput()).front() == batchSize && numberIn(sum.getInput());
  }

  /// Likewise, total / x.shape[0] has a constant where it means the number of rows. So this is
  /// whether `op` scales a total down by a multiple of the batch size.
  bool dividesByRows(Operation *op) const {
    auto map = dyn_cast<MapOp>(op);
    if (!map || (map.getFunction() != Function::Div && map.getFunction() != Function::Mul))
      return false;
    unsigned fixed = kindOf(map.getOperand(0)) == Kind::Total ? 1 : 0;
    std::optional<double> number = numberIn(map.getOperand(fixed));
    bool divides = map.getFunction() == Function::Div;
    if (kindOf(map.getOperand(1 - fixed)) != Kind::Total || !number || (divides && fixed == 0))
      return false;
    double multiple = (divides ? *number : 1 / *number) / static_cast<double>(batchSize);
    double whole = std::round(multiple);
    return whole >= 1 && std::isfinite(whole) && std::abs(multiple - whole) <= 1e-6 * whole;
  }

  /// The reduction of `x` over this batch and those before it.
  Tensor running(Reduction reduction, Tensor x) {
    x = widened(x);
    const std::string name = fmt::format("{}/totals/{}", program.getName().str(), states++);
    OpBuilder declarations(*program->getBlock()->getOps<ProgramOp>().begin());
    StateOp::create(declarations, b.getLoc(), name, Role::Transient, x.type(), /*trainable=*/false,
                    /*aliases=*/ArrayAttr(), /*pieces=*/ArrayAttr());
    const Tensor before = x.wrap(ReadOp::create(b, x.type(), name));
    const Tensor isFirst = equal(runtimeScalar(b, "batch_index", b.getI64Type()), integer(b, 0));
    const Tensor all =
        select(isFirst, x, convert(map(combinerOf(reduction), {before, x}), x.elementType()));
    WriteOp::create(b, name, all.value());
    return all;
  }

  Tensor allRows() {
    if (!rowsSoFar.value())
      rowsSoFar = running(Reduction::Sum, realRows(b));
    return rowsSoFar;
  }

  Tensor wholeOf(Value value) {
    if (!wholes.contains(value)) {
      Tensor found = findWhole({b, value});
      wholes[value] = found;
    }
    return wholes.at(value);
  }

  Tensor findWhole(Tensor x) {
    Operation *op = x.value().getDefiningOp();
    const auto size = static_cast<double>(batchSize);
    auto real = [&](Tensor y) { return convert(y, b.getF64Type()); };
    if (kindOf(x) == Kind::Fixed)
      return widened(x);
    if (isa<CountOp>(op))
      return running(Reduction::Sum, x);
    if (SmallVector<Cut> cuts = rows.reductionsOverRows(op); !cuts.empty())
      return running(*cuts.front().reduction, x);
    if (countsRows(op))
      return convert(real(x) / size * real(allRows()), widened(x.elementType()));
    // Averaged over the batches, but term by term, since other terms may have a value for the set.
    auto map = dyn_cast<MapOp>(op);
    const bool hasTerms =
        map && (map.getFunction() == Function::Add || map.getFunction() == Function::Sub);
    if ((kindOf(x) == Kind::OfBatch && !hasTerms) || !rows.rowsOf(x).empty() ||
        op->getNumResults() > 1)
      return convert(running(Reduction::Sum, real(x) * real(realRows(b))) / real(allRows()),
                     widened(x.elementType()));

    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value operand) { return wholeOf(operand).value(); });
    if (isCast(op))
      return convert(x.wrap(operands.front()), widened(x.elementType()));
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(x.type().clone(widened(x.elementType())));
    Tensor result = x.wrap(copy->getResult(0));
    return dividesByRows(op) && result.isFloat() ? result * size / real(allRows()) : result;
  }

  ProgramOp program;
  int64_t batchSize;
  RowAnalysis rows;
  SmallVector<IotaOp> draws;
  Builder b;
  DenseMap<Operation *, Kind> kinds;
  /// The ops for which `dividesByRows` holds.
  SmallVector<Operation *> quotients;
  DenseMap<Value, Tensor> wholes;
  Tensor rowsSoFar;
  int states = 0;
};

struct TotalMetrics : impl::TotalMetricsBase<TotalMetrics> {
  void runOnOperation() override {
    for (ProgramOp program : programsOf(getOperation(), ProgramKind::Evaluate)) {
      MetricTotaller totaller(program);
      for (OutputOp output : program.getOps<OutputOp>())
        if (shapeOf(output.getValue()).empty())
          totaller.rewrite(output);
      totaller.divideByRealRows();
    }
  }
};

} // namespace
} // namespace dtc
