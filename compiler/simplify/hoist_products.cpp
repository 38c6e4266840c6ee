// dot(x[t], w) for each t  =>  dot(x, w)[t]
#include "compiler/simplify/passes.h"

#include "llvm/ADT/MapVector.h"

#include <set>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_HOISTPRODUCTS
#include "compiler/simplify/passes.h.inc"

namespace {

using namespace graph;

/// `whole` at one index of a dimension, which a reshape may then have dropped.
struct Entry {
  Value whole;
  int64_t dim, index;
  bool isDropped;
};

std::optional<Entry> entryOf(Value value) {
  auto squeeze = value.getDefiningOp<ReshapeOp>();
  auto slice = (squeeze ? squeeze.getInput() : value).getDefiningOp<SliceOp>();
  if (!slice || llvm::any_of(slice.getSteps(), [](int64_t step) { return step != 1; }))
    return std::nullopt;
  DimsRef whole = shapeOf(slice.getInput()), part = shapeOf(slice);
  int64_t dim = llvm::mismatch(whole, part).first - whole.begin();
  if (dim == std::ssize(whole) || part[dim] != 1 ||
      whole.drop_front(dim + 1) != part.drop_front(dim + 1))
    return std::nullopt;
  if (squeeze && shapeOf(value) != DimsRef(pick(part, otherDims(std::ssize(part), {dim}))))
    return std::nullopt;
  return Entry{slice.getInput(), dim, slice.getStarts()[dim], squeeze != nullptr};
}

/// Equal for the products that one can replace. `x @ w.T` transposes the weight anew each time.
using Key = std::tuple<Value, int64_t, unsigned, Value, Attribute, Attribute>;

Key keyOf(DotOp op, const Entry &entry) {
  auto transposed = op.getRhs().getDefiningOp<TransposeOp>();
  return {entry.whole,
          entry.dim,
          entry.isDropped,
          transposed ? transposed.getInput() : op.getRhs(),
          transposed ? transposed.getPermutationAttr() : nullptr,
          attributesButOrigin(op)};
}

void hoist(ArrayRef<DotOp> uses) {
  DotOp first = uses.front();
  const Entry entry = entryOf(first.getLhs()).value();
  auto indexOf = [](DotOp op) { return entryOf(op.getLhs()).value().index; };
  std::set<int64_t> indices;
  for (DotOp op : uses)
    indices.insert(indexOf(op));
  // The entries that nobody multiplies would be wasted work.
  if (4 * std::ssize(indices) < 3 * shapeOf(entry.whole)[entry.dim])
    return;

  Dims contracted(first.getLhsContracted());
  for (int64_t &dim : contracted)
    dim += entry.isDropped && dim >= entry.dim;
  if (llvm::is_contained(contracted, entry.dim))
    return;
  int64_t dim = entry.dim - llvm::count_if(contracted, [&](int64_t d) { return d < entry.dim; });
  Builder b(originOf(first), first);
  Tensor all =
      dot({b, entry.whole}, {b, first.getRhs()}, {}, {}, contracted, first.getRhsContracted());
  all.value().getDefiningOp()->setDiscardableAttrs(first->getDiscardableAttrDictionary());
  for (DotOp op : uses) {
    b.setInsertionPoint(op);
    b.setOrigin(originOf(op));
    op.replaceAllUsesWith(reshape(sliceAlong(all, dim, indexOf(op), 1), shapeOf(op)).value());
    op.erase();
  }
}

struct HoistProducts : impl::HoistProductsBase<HoistProducts> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      llvm::MapVector<Key, SmallVector<DotOp>> groups;
      for (DotOp op : program.getOps<DotOp>())
        if (std::optional<Entry> entry = entryOf(op.getLhs());
            entry && op.getLhsBatch().empty() && !op->use_empty() &&
            op.getType().getElementType() == typeOf(op.getLhs()).getElementType())
          groups[keyOf(op, *entry)].push_back(op);
      for (const auto &[key, uses] : groups)
        hoist(uses);
    }
  }
};

} // namespace
} // namespace dtc
