// A head starts as its product. It first grows forward, through the ops that work row by row and
// need no *late* value, which is one that is known only when all rows are done. It then grows
// backward, through the ops that only it reads. In a language model, the softmax, the loss of each
// token and the gradients of the logits join it. The sum of the losses joins it too but is late, so
// whatever reads that sum stays outside.
#include "compiler/simplify/head.h"

#include "compiler/analysis/op_cost.h"
#include "dialects/dist/dist.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/control.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

/// Logits have at least this many columns for each feature that they are made from.
constexpr int64_t kLeastWidening = 2;

int64_t elementsOf(Value value) { return typeOf(value).getNumElements(); }

bool mayJoin(Operation *op) {
  return isa<MapOp, View, PadOp, ConcatOp, ReduceOp, DotOp, GatherOp, ScatterOp, CumsumOp,
             ArgsortOp, BarrierOp>(op);
}

class HeadFinder {
public:
  HeadFinder(DotOp seed, const Rows &rows)
      : seed(seed), seedCut(*cutRows(seed, seed->getNumOperands(), rows)), count(countOf(rows)) {}

  std::optional<Head> find() && {
    // The first attempt finds where the wide tensors end.
    growForward(/*lastWide=*/nullptr);
    growForward(*llvm::find_if(llvm::reverse(llvm::make_first_range(head.members)),
                               [&](Operation *op) { return touchesWide(op); }));
    findOutputs();
    if (llvm::any_of(head.outputs, [&](Operation *op) { return isWide(op->getResult(0)); }))
      return std::nullopt;
    growBackward();
    auto members = head.members.takeVector();
    llvm::sort(members, [](auto &a, auto &b) { return a.first->isBeforeInBlock(b.first); });
    for (auto &member : members)
      head.members.insert(std::move(member));
    return std::move(head);
  }

private:
  //===--- Members ---===//

  /// Empty unless a member gives the value, and gives it row by row.
  Rows rowsOf(Value value) const {
    const auto *member = head.members.find(value.getDefiningOp());
    return member == head.members.end() ? Rows() : member->second.rows.back();
  }

  bool isWide(Value value) const {
    return !rowsOf(value).empty() && 2 * elementsOf(value) > elementsOf(seed->getResult(0));
  }
  bool touchesWide(Operation *op) const {
    return isWide(op->getResult(0)) ||
           llvm::any_of(op->getOperands(), [&](Value operand) { return isWide(operand); });
  }

  /// The elements of a product's weight, or of its gradient. Those of all members exist at once.
  static int64_t weightOf(Operation *op, const RowCut &cut) {
    for (auto [tensor, rows] : llvm::enumerate(cut.rows))
      if (isa<DotOp>(op) && rows.empty())
        return elementsOf(tensor < 2 ? op->getOperand(tensor) : op->getResult(0));
    return 0;
  }

  static bool spend(int64_t &allowance, int64_t cost) {
    bool fits = cost <= allowance;
    allowance -= fits ? cost : 0;
    return fits;
  }

  std::optional<RowCut> cutAfter(OpOperand &operand) const {
    Operation *op = operand.getOwner();
    // Ranks that share out the columns combine their maxima and sums.
    bool combines = isa<dist::CollectiveOp>(op) && elementsOf(op->getResult(0)) == count &&
                    elementsOf(operand.get()) == count;
    if (!mayJoin(op) && !combines)
      return std::nullopt;
    std::optional<RowCut> cut = cutRows(op, operand.getOperandNumber(), rowsOf(operand.get()));
    if (!cut || (cut->reduction && (isa<ScatterOp>(op) || isHalf(op->getResult(0)))))
      return std::nullopt;
    for (auto [other, rows] : llvm::zip(op->getOperands(), cut->rows))
      if (head.members.contains(other.getDefiningOp()) && rowsOf(other) != rows)
        return std::nullopt;
    return cut;
  }

  /// Past `lastWide`, ops join only as long as they keep the head's weights and its support small.
  void growForward(Operation *lastWide) {
    head = {};
    supports.clear();
    head.members[seed] = seedCut;
    supports.try_emplace(seed, Support::all());
    DenseSet<Operation *> late;
    int64_t allowance = 2 * weightOf(seed, seedCut);
    for (Operation *op = seed->getNextNode(); op; op = op->getNextNode()) {
      auto isLate = [&](Value operand) { return late.contains(operand.getDefiningOp()); };
      auto operand = llvm::find_if(op->getOpOperands(),
                                   [&](OpOperand &use) { return !rowsOf(use.get()).empty(); });
      bool waits = llvm::any_of(op->getOperands(), isLate);
      if (!waits && operand == op->getOpOperands().end())
        continue;
      std::optional<RowCut> cut = waits ? std::nullopt : cutAfter(*operand);
      Support support = cut ? supportOf(op, *cut) : Support::all();
      if (cut && lastWide && lastWide->isBeforeInBlock(op) &&
          ((support.isAll() && readsOnlyMasked(op)) || !spend(allowance, weightOf(op, *cut))))
        cut.reset();
      if (!cut || cut->reduction)
        late.insert(op);
      if (cut) {
        head.members[op] = *cut;
        supports.try_emplace(op, support);
      }
    }
  }

  bool readsOnlyMasked(Operation *op) const {
    return llvm::none_of(op->getOperands(), [&](Value operand) {
      auto known = supports.find(operand.getDefiningOp());
      return known != supports.end() && known->second.isAll();
    });
  }

  void findOutputs() {
    DenseSet<Operation *> repeated;
    auto isOutside = [&](Operation *op) {
      return !head.members.contains(op) || repeated.contains(op);
    };
    for (Operation *op : llvm::reverse(llvm::make_first_range(head.members))) {
      if (llvm::none_of(op->getUsers(), isOutside))
        continue;
      if (Head::isRepeatable(op)) {
        repeated.insert(op);
      } else {
        head.outputs.push_back(op);
        head.support = head.support | supports.at(op);
      }
    }
    stays = std::move(repeated);
  }

  /// The rows in which the head reads the op's result, if nothing else reads it.
  Rows rowsReadFrom(Operation *op) const {
    Rows all;
    for (OpOperand &use : op->getUses()) {
      const auto *user = head.members.find(use.getOwner());
      if (user == head.members.end() || stays.contains(use.getOwner()))
        return {};
      const Rows &rows = user->second.rows[use.getOperandNumber()];
      if (rows.empty() || (!all.empty() && all != rows))
        return {};
      all = rows;
    }
    return all;
  }

  void growBackward() {
    int64_t allowance = weightOf(seed, seedCut);
    for (Operation *op = head.members.back().first; op; op = op->getPrevNode()) {
      Rows rows = mayJoin(op) && !head.members.contains(op) ? rowsReadFrom(op) : Rows();
      if (rows.empty() || isMask(op->getResult(0)))
        continue;
      // A second set of logits, such as a teacher's, is worth its weight.
      bool isLogits = elementsOf(op->getResult(0)) >= elementsOf(seed->getResult(0));
      std::optional<RowCut> cut = cutRows(op, op->getNumOperands(), rows);
      if (cut && (isLogits || spend(allowance, weightOf(op, *cut))))
        head.members[op] = *cut;
    }
  }

  //===--- Supports ---===//

  /// Whether the value has one element for each row, and is no measure of a row's features.
  bool isMask(Value value) {
    if (auto known = areMasks.find(value); known != areMasks.end())
      return known->second;
    Operation *op = value.getDefiningOp();
    bool holds =
        elementsOf(value) == count && !isa<ReduceOp, Product>(op) &&
        llvm::all_of(op->getOperands(), [&](Value operand) {
          return rowsOf(operand).empty() && (elementsOf(operand) != count || isMask(operand));
        });
    return areMasks[value] = holds;
  }

  Support supportOf(Value value, const Rows &rows) {
    Operation *op = value.getDefiningOp();
    if (auto known = supports.find(op); known != supports.end())
      return known->second;
    if (matchSplat(value) == Number())
      return Support::none();
    if (rows.empty() || isa<IotaOp>(op))
      return Support::all();
    if (isMask(value) && !isa<View>(op))
      return maskOf({value, rows});
    std::optional<RowCut> cut;
    // A label's own term in the gradient is wide, and yet reads no logit.
    const bool isWideTerm = isa<MapOp, View, PadOp>(op) &&
                            2 * elementsOf(value) > elementsOf(seed) &&
                            phaseOf(op) == Phase::Backward;
    if (mayJoin(op) && (Head::isRepeatable(op) || elementsOf(value) == count || isWideTerm))
      cut = cutRows(op, op->getNumOperands(), rows);
    if (cut)
      return supportOf(op, *cut);
    return isMask(value) ? maskOf({value, rows}) : Support::all();
  }

  Support maskOf(const Head::Mask &mask) {
    size_t number = llvm::find(head.masks, mask) - head.masks.begin();
    if (number == Support::kMostMasks)
      return Support::all();
    if (number == head.masks.size())
      head.masks.push_back(mask);
    return Support::ofMask(number);
  }

  /// Zero times anything counts as zero.
  Support supportOf(Operation *op, const RowCut &cut) {
    auto of = [&](unsigned operand) {
      return supportOf(op->getOperand(operand), cut.rows[operand]);
    };
    if (cut.reduction.value_or(Reduction::Sum) != Reduction::Sum || isa<ArgsortOp>(op))
      return Support::all();
    if (isa<DotOp>(op))
      return of(0) & of(1);
    auto map = dyn_cast<MapOp>(op);
    if (!map) {
      Support any = of(0);
      for (unsigned part = 1; isa<ConcatOp>(op) && part < op->getNumOperands(); ++part)
        any = any | of(part);
      return any;
    }
    using enum Function;
    switch (map.getFunction()) {
    case Add:
    case Sub:
    case Or:
      return of(0) | of(1);
    case Mul:
    case And:
      return of(0) & of(1);
    case Div:
    case Ratio:
    case Neg:
    case Abs:
    case Cast:
      return of(0);
    case Select:
      return (of(0) & of(1)) | of(2);
    default:
      return Support::all();
    }
  }

  DotOp seed;
  RowCut seedCut;
  int64_t count;
  Head head;
  /// Of the members that follow the seed; for a reduction over rows, of its terms.
  DenseMap<Operation *, Support> supports;
  /// Members that are repeated outside.
  DenseSet<Operation *> stays;
  DenseMap<Value, bool> areMasks;
};

} // namespace

bool Head::isRepeatable(Operation *op) {
  return isFree(op) || (isa<MapOp>(op) && llvm::all_of(op->getOperands(), [](Value operand) {
                          return operand.getDefiningOp<BroadcastOp>() != nullptr;
                        }));
}

Rows rowsOfLogits(DotOp product) {
  DimsRef shape = shapeOf(product);
  int64_t split = std::ssize(product.getFreeDims(0)),
          columns = graph::product(shape.drop_front(split));
  Rows rows = rowsAlong(shape, range(0, split));
  if (!product.getLhsBatch().empty() || rows.empty() ||
      columns < kLeastWidening * elementsOf(product.getLhs()) / countOf(rows))
    return {};
  llvm::SetVector<Operation *> reached;
  reached.insert(product);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers()) {
      // A slice may have dropped a few of the rows.
      if (isa<ReduceOp>(user) && elementsOf(user->getResult(0)) <= countOf(rows) &&
          2 * elementsOf(user->getResult(0)) > countOf(rows))
        return rows;
      if (isa<MapOp, View, BarrierOp>(user) &&
          2 * elementsOf(user->getResult(0)) > elementsOf(product))
        reached.insert(user);
    }
  return {};
}

std::optional<Head> findHead(DotOp product, const Rows &rows) {
  return HeadFinder(product, rows).find();
}

} // namespace dtc
