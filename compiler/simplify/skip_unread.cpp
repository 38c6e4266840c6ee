// A slice or a gather tells which positions of a tensor are read. That demand moves backward
// through each op that has a factor along those positions, for as long as all readers of a value
// agree on it:
//
//     h = dot(x, w)    [B, T, D]         x0 = x[:, 0:1]
//     y = gelu(h)                   =>   h = dot(x0, w)    [B, 1, D]
//     out = y[:, 0:1]                    out = gelu(h)
//
// A backward walk finds each op's demand. A forward walk then narrows the products that have one,
// and the ops between those and the slices.
#include "compiler/simplify/head.h"
#include "compiler/simplify/passes.h"
#include "compiler/simplify/selection.h"
#include "dialects/graph/attention.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SKIPUNREAD
#include "compiler/simplify/passes.h.inc"

namespace {

using namespace graph;

/// What an op reads of each operand, if only `read` of its first result is wanted.
struct Demand {
  Selection read;
  SmallVector<std::optional<Selection>, 3> operands;
};

/// Attention has no factor for its queries, so the cut along them is made here.
std::optional<Cut> cutThroughQueries(AttentionOp op, const Selection &read) {
  // With more queries than this, the kernels that skip masked blocks may be the faster ones.
  constexpr int64_t kLeastSaving = 8;
  const int64_t dim = op.getOutput().getType().getRank() - 2;
  if (read.part != DimPart{dim, shapeOf(op.getOutput())[dim]} ||
      read.length() * kLeastSaving > read.part.size)
    return std::nullopt;
  Cut cut;
  cut.parts.resize(op->getNumOperands());
  cut.parts[0] = read.part;
  // The keys' positions and segments come second in their pairs.
  for (OperandRange forQueries : {OperandRange(op.getMaskMutable()), op.getPositions(),
                                  op.getSegments(), OperandRange(op.getCountersMutable())})
    if (!forQueries.empty())
      cut.parts[forQueries.getBeginOperandIndex()] = read.part;
  return cut;
}

std::optional<Demand> demandOf(Operation *op, const Selection &read) {
  const unsigned result = op->getNumOperands();
  auto attention = dyn_cast<AttentionOp>(op);
  std::optional<Cut> cut = cutThrough(op, result, read.part);
  if (!cut && attention)
    cut = cutThroughQueries(attention, read);
  std::optional<Cut> rows = read.indices ? cutThrough(op, result, read.rows) : cut;
  if (!cut || !rows)
    return std::nullopt;
  Demand demand = {read};
  for (unsigned i = 0; i < op->getNumOperands(); ++i) {
    std::optional<Selection> &operand = demand.operands.emplace_back();
    if (!cut->parts[i])
      continue;
    if (!rows->parts[i])
      return std::nullopt;
    operand = read;
    operand->part = *cut->parts[i];
    operand->rows = read.indices ? *rows->parts[i] : DimPart();
  }
  return demand;
}

/// A slice of logits, as in `logits[:, :-1]`, always moves before their product, since the features
/// are much less to copy.
bool slicesLogitsEarly(Operation *op, const Demand &demand) {
  auto product = dyn_cast<DotOp>(op);
  return product && !demand.operands[1] && !rowsOfLogits(product).empty();
}

/// A query that is picked out no longer stands at its position, so the band must be told that.
void statePositions(AttentionOp op, const Selection &read) {
  Attention x = Attention::of(op);
  if (x.band.isWhole() || !x.positions.empty())
    return;
  Builder b(originOf(op), op);
  const int64_t dim = read.part.dim;
  x.positions = {read.takeFrom(iotaAlong(b, shapeOf(op.getOutput()).drop_back(), dim)),
                 iotaAlong(b, shapeOf(x.key).drop_back(), dim)};
  x.setMaskOf(op);
}

/// Narrows `x`. A broadcast bias gets a smaller broadcast, since a slice of it would cost a padded
/// gradient of the full size.
Tensor take(Tensor x, const Selection &wanted) {
  auto repeated = x.value().getDefiningOp<BroadcastOp>();
  if (!repeated || llvm::is_contained(repeated.getDims(), wanted.part.dim))
    return wanted.takeFrom(x);
  return broadcast(x.wrap(repeated.getInput()), wanted.shapeFrom(x.shape()), repeated.getDims());
}

class Narrower {
public:
  void run(Block &code) {
    hoistIndices(code);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(code)))
      if (!eraseIfIdle(&op))
        findWhatIsRead(&op);
    for (Operation &op : llvm::make_early_inc_range(code))
      if (auto slice = dyn_cast<SliceOp>(op))
        follow(slice);
      else if (auto gather = dyn_cast<GatherOp>(op); gather && picks.contains(gather))
        follow(gather);
      else if (demands.contains(&op))
        narrowIfWorthIt(&op, demands.at(&op));
  }

private:
  /// Finds the gathers that pick from each row by the data alone, and computes their indices first.
  void hoistIndices(Block &code) {
    DenseSet<Operation *> ofData;
    SetVector<Operation *> needed;
    for (Operation &op : code) {
      auto isOfData = [&](Value x) { return ofData.contains(x.getDefiningOp()); };
      if (!isa<ReadOp>(op) && llvm::all_of(op.getOperands(), isOfData))
        ofData.insert(&op);
      else if (auto gather = dyn_cast<GatherOp>(op); gather && isOfData(gather.getIndices()))
        if (std::optional<Selection> read = Selection::of(gather); read && read->savesEnough()) {
          picks[gather] = *read;
          needed.insert(gather.getIndices().getDefiningOp());
        }
    }
    for (size_t i = 0; i < needed.size(); ++i)
      for (Value operand : needed[i]->getOperands())
        needed.insert(operand.getDefiningOp());
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(code))))
      if (needed.contains(op))
        op->moveBefore(&code, code.begin());
  }

  /// A layer's mark would hold on to all its features, and only a preconditioner needs one.
  bool eraseIfIdle(Operation *op) {
    if (auto layer = dyn_cast<LayerOp>(op);
        layer && llvm::none_of(layer->getUsers(), llvm::IsaPred<GradientOp>))
      layer.replaceAllUsesWith(layer.getInput());
    if (!isOpTriviallyDead(op))
      return false;
    picks.erase(op);
    op->erase();
    return true;
  }

  std::optional<Selection> readThrough(OpOperand &use) const {
    Operation *user = use.getOwner();
    if (auto slice = dyn_cast<SliceOp>(user))
      return Selection::of(slice);
    if (auto pick = picks.find(user); pick != picks.end())
      return use.getOperandNumber() == 0 ? std::optional(pick->second) : std::nullopt;
    auto demand = demands.find(user);
    return demand == demands.end() ? std::nullopt : demand->second.operands[use.getOperandNumber()];
  }

  void findWhatIsRead(Operation *op) {
    // The first three depend on where their elements are, and a scan's body has shapes of its own.
    if (isa<IotaOp, SliceOp, PadOp, ScanOp>(op) || picks.contains(op) ||
        (op->getNumResults() != 1 && !isa<AttentionOp>(op)))
      return;
    std::optional<Selection> all;
    for (OpOperand &use : op->getUses()) {
      std::optional<Selection> read =
          use.get() == op->getResult(0) ? readThrough(use) : std::nullopt;
      all = read && all ? all->unionWith(*read) : read;
      if (!all)
        return;
    }
    if (!all || all->length() == all->part.size)
      return;
    std::optional<Demand> demand = demandOf(op, *all);
    if (demand && (all->savesEnough() || isa<MapOp, View>(op) || slicesLogitsEarly(op, *demand)))
      demands[op] = *demand;
  }

  /// Narrowing starts at a product. All ops between that and the readers must then be narrowed too.
  void narrowIfWorthIt(Operation *op, const Demand &demand) {
    if (!isa<Product>(op) &&
        llvm::none_of(op->getOperands(), [&](Value x) { return narrowed.contains(x); }))
      return;
    Builder b(originOf(op), op);
    for (auto [operand, wanted] : llvm::zip_equal(op->getOpOperands(), demand.operands))
      if (auto held = narrowed.find(operand.get()); held != narrowed.end())
        operand.set(wanted->takeFrom({b, operand.get()}, held->second));
      else if (wanted)
        operand.set(take({b, operand.get()}, *wanted));
    if (auto attention = dyn_cast<AttentionOp>(op); attention && !demand.operands[1])
      statePositions(attention, demand.read);
    for (Value result : op->getResults())
      result.setType(typeOf(result).clone(demand.read.shapeFrom(shapeOf(result))));
    narrowed[op->getResult(0)] = demand.read;
  }

  void follow(SliceOp slice) {
    auto held = narrowed.find(slice.getInput());
    if (held == narrowed.end())
      return;
    Dims starts(slice.getStarts());
    starts[held->second.part.dim] -= held->second.first;
    slice.setStarts(starts);
  }

  void follow(GatherOp gather) {
    if (!narrowed.contains(gather.getTable()))
      return;
    Builder b(originOf(gather), gather);
    // The reshape gives the readers a new value, which `narrowed` does not list.
    gather.replaceAllUsesWith(
        ReshapeOp::create(b, gather.getType(), gather.getTable()).getResult());
    gather.erase();
  }

  DenseMap<Operation *, Selection> picks;
  DenseMap<Operation *, Demand> demands;
  DenseMap<Value, Selection> narrowed;
};

struct SkipUnread : impl::SkipUnreadBase<SkipUnread> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      Narrower().run(*program.getBody());
  }
};

} // namespace
} // namespace dtc
