// Logits are the largest tensor of many models, but each of their rows is needed only by itself. So
// the ops around them, their *head* (see head.h), move into a loop over chunks of rows:
//
//     logits = dot(x, w)      [8, V]         loop 2 times, carrying loss, dw and dx:
//     loss = sum(f(logits))             =>     xc = gather(x, rows)     4 of the 8 rows
//     g = f'(logits)          [8, V]           logits = dot(xc, w)      [4, V]
//     dw = dot(g, x)                           loss += sum(f(logits))
//     dx = dot(g, w)                           dw += dot(f'(logits), xc)
//                                              dx += scatter(dot(f'(logits), w), rows)
//
// If masks show that some rows add only zeros, the other rows go first and the loop stops after
// them. With labels only in rows 1, 4 and 6, the order is 1, 4, 6, 0, 2, 3, 5, 7, and one chunk is
// enough.
#include "compiler/simplify/head.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/prefix_sum.h"
#include "compiler/structure/region_body.h"
#include "compiler/target/target.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/distinct_indices.h"
#include "dialects/graph/functions.h"
#include "dialects/graph/micro_batches.h"
#include "dialects/graph/origin.h"
#include "dialects/graph/tidy.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_CHUNKROWS
#include "compiler/simplify/passes.h.inc"

namespace {

using namespace graph;

/// Whether both are one value, or are gathered from the same shards of a weight.
bool areEqual(Value a, Value b) {
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return a == b || (isa<dist::CollectiveOp, View>(first) && first->getNumResults() == 1 &&
                    isSameComputation(first, second) &&
                    llvm::equal(first->getOperands(), second->getOperands(), areEqual));
}

/// The scatter of rows that each have a place of their own, but for the filling of the last chunk.
Tensor putInPlaces(Tensor updates, Tensor places, int64_t rows) {
  Tensor table = scatter(updates, places, /*batchDims=*/0, rows);
  table.value().getDefiningOp()->setAttr(kDistinctIndices, updates.builder().getUnitAttr());
  return table;
}

class Chunker {
public:
  Chunker(DotOp product, const Head &head, int64_t rows, int64_t size)
      : head(head), product(product), rows(rows), size(size),
        chunks(llvm::divideCeilSigned(rows, size)), outer(originOf(product), product),
        body(originOf(product)), b(body.builder()) {
    for (Operation *op : llvm::make_first_range(head.members))
      hasBackward |= phaseOf(op) == Phase::Backward;
  }

  void run() {
    SmallVector<Accumulator> accumulators;
    for (Operation *output : head.outputs)
      accumulators.push_back(startAccumulator(output));
    auto [order, limit] = head.support.isAll() ? Order() : orderRows();
    findChunk(order);

    shareGathers();
    // First, so that the kernels of the loss need not wait for its masks.
    for (const auto &[op, cut] : head.members)
      for (auto [operand, digits] : llvm::zip(op->getOperands(), cut.rows))
        if (!head.members.contains(operand.getDefiningOp()))
          chunkOf(operand, digits);
    for (const auto &[op, cut] : head.members)
      results[op] = copy(op, cut);
    SmallVector<Value> yielded;
    for (const Accumulator &accumulator : accumulators)
      yielded.push_back(advance(accumulator));

    SmallVector<Value> inputs(body.inputs());
    if (limit)
      inputs.push_back(limit);
    // A loop that computes gradients is a part of the backward pass, with the loss in it.
    outer.setOrigin(originOf(product).withPhase(hasBackward ? Phase::Backward : phaseOf(product)));
    auto loop =
        LoopOp::create(outer, ValueRange(yielded).getTypes(), inputs, chunks,
                       std::ssize(accumulators), /*limited=*/limit != nullptr, /*resident=*/true);
    body.finish(loop, yielded);
    eraseUnusedOps(bodyOf(loop));
    for (auto [accumulator, result] : llvm::zip_equal(accumulators, loop.getResults()))
      finish(accumulator, {outer, result});
    restoreDataflowOrder(*loop->getBlock());
    eraseUnusedOps(*loop->getBlock());
  }

private:
  /// What the loop carries for an output: a reduction, or a table of all rows.
  struct Accumulator {
    Operation *output;
    Value replaced, current;
  };

  struct Order {
    /// The row at each place, and how many chunks hold a row that counts.
    Value rows, limit;
  };

  /// Fusion keeps phases apart, but the loss and its gradient should share a pass over the logits.
  Origin fused(Origin origin) const {
    const bool joins = hasBackward && origin.phase() < Phase::Backward;
    return joins ? origin.withPurpose(Purpose::FusedWithBackward) : origin;
  }

  //===--- Before and after the loop ---===//

  Accumulator startAccumulator(Operation *output) {
    const RowCut &cut = head.members.find(output)->second;
    Value value = output->getResult(0);
    // What the micro-batches have added up so far can be added to in place.
    auto sum = value.hasOneUse() ? dyn_cast<MapOp>(*value.user_begin()) : MapOp();
    if (cut.reduction == Reduction::Sum && sum && sum.getFunction() == Function::Add)
      for (Value earlier : sum.getInputs())
        if (earlier.getDefiningOp<ArgumentOp>())
          return {output, sum, body.carry(earlier)};

    Type type = typeOf(value).getElementType();
    Dims shape(shapeOf(value));
    if (!cut.reduction) {
      shape = {rows, graph::product(shape) / rows};
      type = isHalf(value) ? b.getF32Type() : type.isInteger(1) ? b.getI8Type() : type;
    }
    outer.setOrigin(fused(originOf(output)));
    Tensor first = constant(outer, identityOf(cut.reduction.value_or(Reduction::Sum), type), type);
    return {output, value, body.carry(broadcastTo(first, shape))};
  }

  void finish(const Accumulator &accumulator, Tensor result) {
    const RowCut &cut = head.members.find(accumulator.output)->second;
    Value value = accumulator.replaced;
    outer.setOrigin(fused(originOf(value)));
    if (!cut.reduction)
      result = fromTable(convert(result, typeOf(value).getElementType()), shapeOf(value),
                         cut.rows.back());
    value.replaceAllUsesWith(result);
  }

  /// 1 for the rows that the support covers, and 0 for the others.
  Tensor coveredRows() {
    auto all = [&](bool truth) {
      return broadcastTo(constant(outer, Number::ofInteger(truth), outer.getI1Type()), {rows});
    };
    Tensor covered = all(false);
    for (uint64_t term : head.support.terms) {
      Tensor inTerm = all(true);
      for (auto [number, mask] : llvm::enumerate(head.masks))
        if (term >> number & 1) {
          Tensor values = reshape(toTable({outer, mask.value}, mask.rows), {rows});
          inTerm = map(Function::And, {inTerm, convert(values, outer.getI1Type())});
        }
      covered = map(Function::Or, {covered, inTerm});
    }
    return convert(covered, outer.getI32Type());
  }

  /// Ranks that meet in the loop take the same rows, and all ranks then run as many chunks.
  Order orderRows() {
    outer.setOrigin(fused(originOf(product)));
    llvm::SmallSetVector<dist::AxisAttr, 2> met;
    for (Operation *op : llvm::make_first_range(head.members))
      if (auto collective = dyn_cast<dist::CollectiveOp>(op))
        met.insert(collective.getAxis());
    auto greatest = [&](Tensor x, dist::AxisAttr axis) {
      return x.wrap(dist::CollectiveOp::create(outer, dist::CollectiveKind::AllReduce,
                                               Reduction::Max, axis, ValueRange(x.value()))
                        .getResult(0));
    };
    Tensor covered = coveredRows();
    for (dist::AxisAttr axis : met)
      covered = greatest(covered, axis);
    Tensor sums = convert(prefixSum(covered), outer.getI64Type()), row = iota(outer, {rows});
    Tensor count = reshape(sliceAlong(sums, 0, rows - 1, 1), {});
    Tensor place = select(covered > 0, sums - 1, count + row - sums);
    Tensor limit = map(Function::Quot, {count + integer(outer, size - 1), integer(outer, size)});
    for (dist::AxisAttr axis : dist::meshOf(product->getParentOfType<ModuleOp>()))
      if (!met.empty() && !met.contains(axis) && axis.getRanks() > 1)
        limit = greatest(limit, axis);
    return {putInPlaces(row, place, rows), limit};
  }

  /// A weight that is gathered again for the backward pass would exist twice during the loop.
  void shareGathers() {
    SmallVector<Value> known;
    for (const auto &[op, cut] : head.members)
      for (auto [operand, digits] : llvm::zip(op->getOperands(), cut.rows)) {
        Value source = operand;
        while (source.getDefiningOp<View>() || isWidening(source.getDefiningOp()))
          source = source.getDefiningOp()->getOperand(0);
        if (!source.getDefiningOp<dist::CollectiveOp>() ||
            head.members.contains(source.getDefiningOp()))
          continue;
        auto *first = llvm::find_if(known, [&](Value other) { return areEqual(other, source); });
        if (first == known.end())
          known.push_back(source);
        else
          body.map(source, body.lookup(*first));
      }
  }

  //===--- The body ---===//

  /// Places past the end repeat the last row, since indices are clamped.
  void findChunk(Value order) {
    b.setOrigin(fused(originOf(product)));
    Tensor places = iteration(b) * integer(b, size) + iota(b, {size});
    indices = order ? gather({b, body.lookup(order)}, places, /*batchDims=*/0) : places;
    if (chunks * size > rows)
      isReal = places < integer(b, rows);
  }

  /// `chunk`, with the identity of `reduction` in the rows that only repeat another.
  Value withoutRepeats(Value chunk, const Rows &digits, Reduction reduction) {
    if (!isReal.value())
      return chunk;
    Tensor x(b, chunk);
    Tensor mask = broadcast(isReal, {size, graph::product(x.shape()) / size}, {0});
    return select(fromTable(mask, x.shape(), chunkRows(digits, size)), x,
                  constant(b, identityOf(reduction, x.elementType()), x.elementType()));
  }

  Value chunkOf(Value value, const Rows &digits) {
    Operation *op = value.getDefiningOp();
    if (Value result = results.lookup(op))
      return result;
    if (digits.empty())
      return body.lookup(value);
    for (const auto &[knownDigits, chunk] : inputs[value])
      if (knownDigits == digits)
        return chunk;
    std::optional<RowCut> cut;
    if (Head::isRepeatable(op))
      cut = cutRows(op, op->getNumOperands(), digits);
    Value chunk = cut ? copy(op, *cut) : gatherChunk(value, digits);
    inputs[value].emplace_back(digits, chunk);
    return chunk;
  }

  Value gatherChunk(Value value, const Rows &digits) {
    Tensor table = toTable({b, body.lookup(value)}, digits);
    return fromTable(gather(table, indices, /*batchDims=*/0),
                     chunkShape(shapeOf(value), digits, size), chunkRows(digits, size));
  }

  Value copy(Operation *op, const RowCut &cut) {
    SmallVector<Value> operands;
    for (auto [operand, digits] : llvm::zip(op->getOperands(), cut.rows))
      operands.push_back(chunkOf(operand, digits));
    b.setOrigin(isa<DotOp>(op) ? originOf(op) : fused(originOf(op)));
    if (cut.reduction) {
      // Of a product's operands, one is enough.
      bool isSecond = bytesOf(operands.back()) < bytesOf(operands.front());
      operands[isSecond] = withoutRepeats(operands[isSecond], cut.rows[isSecond], *cut.reduction);
    }
    Operation *chunk = b.insert(op->cloneWithoutRegions());
    chunk->setOperands(operands);
    setOrigin(chunk, b.getOrigin());
    Value result = chunk->getResult(0);
    result.setType(typeOf(result).clone(chunkShape(shapeOf(result), cut.rows.back(), size)));
    return result;
  }

  Value advance(const Accumulator &accumulator) {
    const RowCut &cut = head.members.find(accumulator.output)->second;
    Tensor current(b, accumulator.current), chunk(b, results.at(accumulator.output));
    b.setOrigin(fused(originOf(accumulator.output)));
    if (cut.reduction)
      return convert(map(combinerOf(*cut.reduction), {current, chunk}), current.elementType());
    chunk = chunk.wrap(withoutRepeats(chunk, cut.rows.back(), Reduction::Sum));
    Tensor table = convert(toTable(chunk, chunkRows(cut.rows.back(), size)), current.elementType());
    return current + putInPlaces(table, indices, rows);
  }

  const Head &head;
  DotOp product;
  int64_t rows, size, chunks;
  bool hasBackward = false;
  Builder outer;
  RegionBody body;
  Builder &b;
  /// The chunk's rows; and which of them are no repeats, unless all chunks are full.
  Tensor indices, isReal;
  DenseMap<Operation *, Value> results;
  DenseMap<Value, SmallVector<std::pair<Rows, Value>, 1>> inputs;
};

struct ChunkRows : impl::ChunkRowsBase<ChunkRows> {
  using Base::Base;

  void runOnOperation() override {
    least = Target::of(getOperation()).logitsChunk;
    for (Block *code : blocksOf(getOperation())) {
      DenseSet<Operation *> tried;
      while (chunkOneHead(*code, tried)) {
      }
    }
  }

  /// Each chunk reads the weight twice and its gradient once more, which enough rows hide.
  int64_t chunksFor(int64_t rows, int64_t columns) const {
    if (mostRows > 0)
      return llvm::divideCeilSigned(rows, mostRows.getValue());
    int64_t wanted = std::max(least.rows, least.elements / columns);
    return (rows + wanted / 2) / wanted;
  }

  bool chunkOneHead(Block &code, DenseSet<Operation *> &tried) const {
    for (DotOp product : code.getOps<DotOp>()) {
      Rows digits = tried.insert(product).second ? rowsOfLogits(product) : Rows();
      int64_t rows = countOf(digits),
              chunks = chunksFor(rows, product.getType().getNumElements() / rows);
      std::optional<Head> head = chunks > 1 ? findHead(product, digits) : std::nullopt;
      if (!head)
        continue;
      Chunker(product, *head, rows, llvm::divideCeilSigned(rows, chunks)).run();
      return true;
    }
    return false;
  }

  Target::Chunk least;
};

} // namespace
} // namespace dtc
