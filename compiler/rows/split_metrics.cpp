#include "compiler/passes.h"
#include "compiler/rows/row_analysis.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/functions.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SPLITMETRICS
#include "compiler/passes.h.inc"

namespace {

using namespace graph;

/// How a value depends on the batch.
enum class Kind : uint8_t {
  /// Not at all.
  Fixed,
  /// It is a sum of what each row contributes, so the values of two batches add up.
  Total,
  Other,
};

class MetricSplitter {
public:
  explicit MetricSplitter(ProgramOp program) : batchSize(program.getBatchSize()) {
    RowAnalysis analysis(program);
    for (Operation &op : *program.getBody()) {
      Kind kind = classify(&op, analysis);
      for (Value result : op.getResults())
        kinds[result] = kind;
      if (std::optional<double> number = foldNumber(&op))
        numbers[op.getResult(0)] = *number;
    }
  }

  void split(OutputOp output) {
    Builder b(output.getLoc(), output);
    SmallVector<Tensor> terms;
    collect({b, output.getValue()}, constant(b, 1, b.getF32Type()), /*depth=*/0, terms);
    output.getValueMutable().set(reshape(concat(terms, 0), {std::ssize(terms) / 2, 2}));
  }

private:
  /// Keeps the number of terms small where sums share their operands, or are unrolled loops.
  static constexpr int kMostDepth = 8;

  Kind kindOf(Value value) const { return kinds.lookup(value); }

  Kind classify(Operation *op, const RowAnalysis &analysis) const {
    if (auto count = dyn_cast<CountOp>(op)) {
      int64_t parts = analysis.rowPartsIn(count);
      return parts == 0 ? Kind::Fixed : parts == 1 ? Kind::Total : Kind::Other;
    }
    if (SmallVector<Cut> cuts = analysis.reductionsOverRows(op); !cuts.empty())
      return cuts.size() == 1 && cuts.front().reduction == Reduction::Sum ? Kind::Total
                                                                          : Kind::Other;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return kindOf(v); });
    if (bringsRows(op) || llvm::is_contained(operands, Kind::Other))
      return Kind::Other;
    if (!llvm::is_contained(operands, Kind::Total))
      return Kind::Fixed;
    auto totals = llvm::map_to_vector(operands, [](Kind kind) { return kind == Kind::Total; });
    auto shardable = dyn_cast<Shardable>(op);
    bool isLinear = keepsValue(op) || (shardable && shardable.carriesPendingSum(totals));
    return isLinear && !rowsInDivisor(op) ? Kind::Total : Kind::Other;
  }

  /// Whether the op only renames its operand's elements, or makes them floats.
  static bool keepsValue(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return isa<ReshapeOp>(op) ||
           (map && isa<FloatType>(map.getType().getElementType()) &&
            (map.getFunction() == Function::Cast || map.getFunction() == Function::Detach));
  }

  /// The value of a scalar that is known by now, though constants have not been folded yet.
  std::optional<double> foldNumber(Operation *op) const {
    if (op->getNumResults() != 1 || kindOf(op->getResult(0)) != Kind::Fixed)
      return std::nullopt;
    if (std::optional<Number> splat = matchSplat(op->getResult(0)))
      return splat->real + static_cast<double>(splat->integer);
    auto known = op->getNumOperands() == 1 ? numbers.find(op->getOperand(0)) : numbers.end();
    if (known != numbers.end() && (keepsValue(op) || isa<BroadcastOp>(op)))
      return known->second;
    return std::nullopt;
  }

  /// A model that writes total / x.shape[0] means the number of rows, but has a constant there.
  /// If `op` scales a total down by a multiple of the batch size, this is the multiple.
  std::optional<double> rowsInDivisor(Operation *op) const {
    auto map = dyn_cast<MapOp>(op);
    if (!map || (map.getFunction() != Function::Div && map.getFunction() != Function::Mul))
      return std::nullopt;
    unsigned fixed = kindOf(map.getOperand(0)) == Kind::Total ? 1 : 0;
    auto number = numbers.find(map.getOperand(fixed));
    bool divides = map.getFunction() == Function::Div;
    if (kindOf(map.getOperand(1 - fixed)) != Kind::Total || number == numbers.end() ||
        (divides && fixed == 0))
      return std::nullopt;
    double multiple =
        (divides ? number->second : 1 / number->second) / static_cast<double>(batchSize);
    double whole = std::round(multiple);
    if (whole < 1 || !std::isfinite(whole) || std::abs(multiple - whole) > 1e-6 * whole)
      return std::nullopt;
    return whole;
  }

  /// Appends numerators and denominators, in turn, whose quotients add up to `scale * x`.
  void collect(Tensor x, Tensor scale, int depth, SmallVectorImpl<Tensor> &terms) const {
    Builder &b = x.builder();
    auto scalar = [&](Value v) { return reshape(convert(x.wrap(v), b.getF32Type()), {}); };
    auto addTerm = [&](Tensor numerator, Tensor denominator) {
      terms.append({reshape(scale * numerator, {1}), reshape(denominator, {1})});
    };
    if (kindOf(x) == Kind::Total)
      return addTerm(scalar(x), fullLike(scale, 0));

    Operation *op = x.value().getDefiningOp();
    Tensor rows = scalar(realRows(b));
    auto descend = [&](unsigned operand, Tensor factor, int deeper = 0) {
      collect(x.wrap(op->getOperand(operand)), factor, depth + deeper, terms);
    };
    if (keepsValue(op))
      return descend(0, scale);
    auto map = dyn_cast<MapOp>(op);
    if (!map || kindOf(x) == Kind::Fixed)
      return addTerm(scalar(x) * rows, rows);

    Value first = map.getInputs().front(), last = map.getInputs().back();
    Function function = map.getFunction();
    bool divides = function == Function::Div || function == Function::Ratio;
    if (std::optional<double> multiple = rowsInDivisor(op))
      return addTerm(scalar(kindOf(first) == Kind::Total ? first : last), rows * *multiple);
    if (divides && kindOf(last) == Kind::Fixed)
      return descend(0, graph::map(function, {scale, scalar(last)}));
    if (divides && kindOf(first) == Kind::Total)
      return addTerm(scalar(first), scalar(last));
    if (function == Function::Mul && kindOf(last) == Kind::Fixed)
      return descend(0, scale * scalar(last));
    if (function == Function::Mul && kindOf(first) == Kind::Fixed)
      return descend(1, scale * scalar(first));
    if (function == Function::Neg)
      return descend(0, -scale);
    if ((function == Function::Add || function == Function::Sub) && depth < kMostDepth) {
      descend(0, scale, 1);
      return descend(1, function == Function::Add ? scale : -scale, 1);
    }
    addTerm(scalar(x) * rows, rows);
  }

  int64_t batchSize;
  DenseMap<Value, Kind> kinds;
  DenseMap<Value, double> numbers;
};

struct SplitMetrics : impl::SplitMetricsBase<SplitMetrics> {
  void runOnOperation() override {
    ProgramOp program = ProgramOp::find(getOperation(), ProgramOp::kEvaluate);
    if (!program)
      return;
    MetricSplitter splitter(program);
    for (OutputOp output : program.getOps<OutputOp>())
      if (shapeOf(output.getValue()).empty())
        splitter.split(output);
  }
};

} // namespace
} // namespace dtc
