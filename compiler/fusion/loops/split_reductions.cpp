// Threads share out the results of a reduction, so one with few results would leave most of them
// idle. It is split into two stages, of which the first has many results:
//
//     sum(x[65536])  =>  sum(sum(reshape(x, [8, 8192]), along 1))
#include "compiler/fusion/loops/pattern.h"
#include "compiler/fusion/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/control.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "compiler/fusion/passes.h.inc"

namespace fusion {
namespace {

using namespace graph;

/// Below this many elements, one thread is done before another could help.
constexpr int64_t kSmallestInput = 1 << 15;
/// Rows that lie along memory are split if there are too few, into parts of this length.
constexpr int64_t kRowPart = 1 << 13;
/// Columns that are less high than this stay whole.
constexpr int64_t kShortestColumn = 256;
/// A reduction also stays whole if its size has no divisor that leaves parts at least this long.
constexpr int64_t kShortestRowPart = kRowPart / 16, kShortestColumnPart = 4;

/// The divisor of `size` that is the least factor away from `wanted`.
int64_t nearestDivisor(int64_t size, double wanted) {
  auto distance = [&](int64_t n) { return std::abs(std::log(static_cast<double>(n) / wanted)); };
  int64_t best = 1;
  for (int64_t divisor = 1; divisor * divisor <= size; ++divisor)
    for (int64_t candidate : {divisor, size / divisor})
      if (size % divisor == 0 && distance(candidate) < distance(best))
        best = candidate;
  return best;
}

/// How many parts the reduction should ideally have; 1 if it should stay whole.
double idealParts(ReduceOp op, const Target::Loops &target, bool isSecondStage) {
  const Pattern pattern(op);
  const int64_t length = pattern.foldedSize(), results = op.getType().getNumElements();
  auto partsOf = [&](int64_t part) {
    return static_cast<double>(length) / static_cast<double>(part);
  };
  if (pattern.isIdentity() || length * results < kSmallestInput)
    return 1;
  if (pattern.runs.back().isFolded)
    return length < 4 * kRowPart || results >= target.busyRows ? 1 : partsOf(kRowPart);
  if (length < kShortestColumn || (isSecondStage && length <= target.tallestSecondStage))
    return 1;
  const double parts = partsOf(target.columnPartHeight);
  if (target.busyResults == 0)
    return parts;
  // More parts than fill the device would only be more partial results to store and read.
  const int64_t columns = pattern.runs.back().size;
  const int64_t enough = std::max(target.busyRows * columns, target.busyResults) / results;
  return std::min(parts, static_cast<double>(enough));
}

/// reduce(x) => reduce(reduce(x in parts)), cutting the outermost run that is reduced. Returns the
/// second stage, or null if the op stays.
ReduceOp split(ReduceOp op, double ideal) {
  if (ideal <= 1)
    return nullptr;
  Pattern pattern(op);
  int64_t cut = pattern.runs.front().isFolded ? 0 : 1, size = pattern.runs[cut].size;
  int64_t parts = nearestDivisor(size, ideal);
  // Parts of whole rows spare the views and gathers in front of the sum a division for each
  // element.
  const int64_t rows = std::gcd(size, shapeOf(op.getInput()).front());
  if (const int64_t whole = nearestDivisor(rows, ideal);
      cut == 0 && 2 * whole > parts && whole < 2 * parts)
    parts = whole;
  const int64_t shortest = pattern.runs.back().isFolded ? kShortestRowPart : kShortestColumnPart;
  if (parts == 1 || pattern.foldedSize() / parts < shortest)
    return nullptr;
  Dims shape, folded;
  for (auto [number, run] : llvm::enumerate(pattern.runs)) {
    bool isCut = std::cmp_equal(number, cut);
    if (isCut)
      shape.push_back(parts);
    if (run.isFolded)
      folded.push_back(std::ssize(shape));
    shape.push_back(isCut ? size / parts : run.size);
  }

  Builder b(originOf(op), op);
  Tensor partial = reduce(op.getReduction(), reshape({b, op.getInput()}, shape), folded);
  Tensor total = reduce(op.getReduction(), partial, {cut});
  op.replaceAllUsesWith(reshape(total, shapeOf(op)).value());
  op.erase();
  return total.value().getDefiningOp<ReduceOp>();
}

struct SplitReductions : impl::SplitReductionsBase<SplitReductions> {
  void runOnOperation() override {
    const Target::Loops target = Target::of(getOperation()).loops;
    for (Block *code : blocksOf(getOperation()))
      for (ReduceOp op : llvm::to_vector(code->getOps<ReduceOp>()))
        for (bool isSecondStage = false; op; isSecondStage = true)
          op = split(op, idealParts(op, target, isSecondStage));
  }
};

} // namespace
} // namespace fusion
} // namespace dtc
