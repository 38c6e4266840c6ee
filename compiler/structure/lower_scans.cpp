// The two passes that fit a scan's body to fusion and to the plan: one before fusion, one after.
#include "compiler/analysis/aliases.h"
#include "compiler/analysis/op_cost.h"
#include "compiler/structure/passes.h"
#include "compiler/target/target.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/scan_builder.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_PREPARESCANS
#define GEN_PASS_DEF_HOISTINVARIANTS
#include "compiler/structure/passes.h.inc"

namespace {

using namespace graph;

/// A cast at either end of a step would take a kernel of its own. Across the border between two
/// steps it joins one that is there anyway, so the scan carries the value in 16 bits.
void carryHalves(ScanBuilder &scan) {
  Builder &b = scan.b;
  for (int64_t index : range(0, scan.numCarried())) {
    Value current = scan.arguments()[index];
    const Tensor first(b, scan.inputs()[index]), next(b, scan.yields()[index]);
    auto carryAs = [&](Value half) {
      const int64_t added = scan.numCarried();
      scan.carry(convert(first, typeOf(half).getElementType()));
      scan.setNext(added, half);
      return added;
    };
    if (Operation *cast = next.value().getDefiningOp();
        isWidening(cast) && matchSplat(first) == Number()) {
      const int64_t added = carryAs(cast->getOperand(0));
      Builder early(originOf(cast), current.getDefiningOp());
      current.replaceAllUsesWith(convert({early, scan.arguments()[added]}, b.getF32Type()));
      Value last = scan.results()[index];
      last.replaceAllUsesWith(convert({b, scan.results()[added]}, b.getF32Type()));
    } else if (auto user = llvm::find_if(current.getUsers(), isNarrowing);
               user != current.user_end()) {
      Value half = (*user)->getResult(0);
      const int64_t added = carryAs(convert(next, typeOf(half).getElementType()));
      const Value carried = scan.arguments()[added];
      // A stack of it follows from that of the next value, which the last kernel can store.
      const int64_t stacked = llvm::find(scan.yields(), half) - scan.yields().begin();
      if (stacked >= scan.numCarried() && stacked < std::ssize(scan.results())) {
        scan.addStack(scan.yields()[added]);
        Value whole = scan.results()[stacked];
        whole.replaceAllUsesWith(scan.stack(carried, b));
      }
      half.replaceAllUsesWith(carried);
    }
  }
}

/// The elements that a step of this type must have for the next one to be aligned, if that is more.
std::optional<int64_t> paddedLength(Value step, int64_t alignment) {
  const int64_t bytes = bytesOf(step), length = typeOf(step).getNumElements();
  if (bytes % alignment == 0)
    return std::nullopt;
  return static_cast<int64_t>(llvm::alignTo(bytes, alignment)) / (bytes / length);
}

/// These two keep the `outer` leading dimensions, and treat the others as one.
Value padded(Builder &b, Value value, int64_t outer, int64_t length) {
  const DimsRef shape = shapeOf(value);
  const int64_t own = product(shape.drop_front(outer));
  return padAlong(reshape({b, value}, join({shape.take_front(outer), {own}})), outer, 0,
                  length - own);
}

Value unpadded(Builder &b, Value value, int64_t outer, DimsRef shape) {
  return reshape(sliceAlong({b, value}, outer, 0, product(shape.drop_front(outer))), shape);
}

void alignSlices(ScanBuilder &scan, int64_t alignment) {
  for (int64_t index : range(scan.numCarried(), std::ssize(scan.arguments()))) {
    Value step = scan.arguments()[index];
    if (const std::optional<int64_t> length = paddedLength(step, alignment)) {
      const Value aligned = scan.slice(padded(scan.b, scan.inputs()[index], 1, *length));
      Builder early(scan.b.getOrigin(), step.getDefiningOp());
      step.replaceAllUsesWith(unpadded(early, aligned, 0, shapeOf(step)));
    }
  }
}

/// Each stacked value needs a place of its own. If it is also carried, or came in as an argument,
/// an identity lets the kernel that has it at hand store it once more.
void separateStacks(ScanBuilder &scan, int64_t alignment) {
  DenseSet<Value> placed(scan.arguments().begin(), scan.arguments().end());
  for (Value next : scan.yields().take_front(scan.numCarried()))
    placed.insert(rootOf(next));
  for (int64_t index : range(scan.numCarried(), std::ssize(scan.results()))) {
    const Value step = scan.yields()[index];
    Value whole = scan.results()[index];
    scan.b.setOrigin(originOf(step));
    if (const std::optional<int64_t> length = paddedLength(step, alignment)) {
      const Value aligned = scan.addStack(padded(scan.b, step, 0, *length));
      whole.replaceAllUsesWith(unpadded(scan.b, aligned, 1, shapeOf(whole)));
    } else if (const Value root = rootOf(step); !placed.insert(root).second) {
      const Tensor copy = map(Function::Detach, {{scan.b, root}});
      whole.replaceAllUsesWith(scan.addStack(reshape(copy, shapeOf(step))));
    }
  }
}

struct PrepareScans : impl::PrepareScansBase<PrepareScans> {
  void runOnOperation() override {
    // A GPU's kernels load 16 bytes at a time. The host's take any address.
    const int64_t alignment = Target::of(getOperation()).memory.isHost ? 1 : 16;
    auto edit = [&](ScanBuilder &scan) {
      carryHalves(scan);
      alignSlices(scan, alignment);
      separateStacks(scan, alignment);
    };
    rebuildScans(getOperation(), edit, isFree);
    // Recomputation gave a new phase only to the copy of a scan as a whole.
    getOperation().walk<WalkOrder::PreOrder>([](ScanOp scan) {
      for (Operation &op : bodyOf(scan))
        setOrigin(&op, originOf(&op).withPhase(phaseOf(scan)));
    });
  }
};

struct HoistInvariants : impl::HoistInvariantsBase<HoistInvariants> {
  void runOnOperation() override {
    rebuildScans(getOperation(), [](ScanBuilder &) {});
  }
};

} // namespace
} // namespace dtc
