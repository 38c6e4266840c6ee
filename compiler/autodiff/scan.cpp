// The gradient of a scan is a scan in the other direction. It carries the gradients of the carried
// values, slices those of the stacked results, stacks those of the sliced inputs, and sums those of
// the invariants. For `h = tanh(x[t] + dot(h, w))`:
//
//   forward, t = 0, 1, ...            backward, t = ..., 1, 0
//   z = x[t] + dot(h, w)              dz    = (dh + dy[t]) * (1 - y[t] * y[t])
//   saved[t] = h                      dx[t] = dz
//   h = y[t] = tanh(z)                dw   += dot(saved[t], dz)
//                                     dh    = dot(dz, w)
//
// The forward scan stacks as few bytes as let the backward one do without repeating a product.
// `fission-scans` later turns the sum for `dw` into one product after the scan.
#include "compiler/autodiff/scan.h"

#include "compiler/autodiff/reverse_sweep.h"
#include "compiler/remat/recompute_choice.h"
#include "dialects/graph/scan_builder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

class ScanGradient {
public:
  ScanGradient(Builder &b, ScanOp scan, ArrayRef<Value> cotangents, ArrayRef<bool> wanted)
      : b(b), scan(scan), cotangents(cotangents), wanted(wanted), ahead(originOf(scan), scan),
        forward(ahead, scan), beforeBackward(&*std::prev(b.getInsertionPoint())),
        backward(b, scan.getSteps(), !scan.getReverse()) {}

  SmallVector<Value> run() && {
    const DenseSet<Value> varied = findVaried();
    ReverseSweep sweep(b, varied);
    const SmallVector<int64_t> carried = addCotangents(sweep, varied);
    const Origin origin = b.getOrigin();
    sweep.run(forward.clonedOps());
    b.setOrigin(origin);
    const SmallVector<Value> gradients = collectGradients(sweep, carried);
    saveAndRecompute();

    // The sweep around this one knows the sources of its gradient by the old values.
    for (auto [old, copy] : llvm::zip(scan.getResults(), forward.results()))
      old.replaceUsesWithIf(copy, [](OpOperand &use) {
        return !isa<GradientOp>(use.getOwner()) || use.getOperandNumber() == 0;
      });
    const auto positions = llvm::map_to_vector(gradients, [&](Value gradient) {
      return llvm::find(backward.results(), gradient) - backward.results().begin();
    });
    forward.finish();
    ScanOp result = backward.finish();
    return llvm::map_to_vector(positions, [&](int64_t position) {
      return position < result->getNumResults() ? Value(result.getResult(position)) : Value();
    });
  }

private:
  /// What stands for an input within one step.
  Value argumentFor(int64_t input) {
    return scan.isInvariant(input) ? scan.getInputs()[input] : forward.arguments()[input];
  }

  DenseSet<Value> findVaried() {
    DenseSet<Value> varied;
    for (auto [input, isWanted] : llvm::enumerate(wanted))
      if (isWanted)
        varied.insert(argumentFor(input));
    for (bool hasGrown = true; hasGrown;) {
      spreadVaried(forward.clonedOps(), varied);
      hasGrown = false;
      for (int64_t index : range(0, scan.getCarried()))
        hasGrown |=
            varied.contains(forward.yields()[index]) && varied.insert(argumentFor(index)).second;
    }
    return varied;
  }

  /// Returns the carried values that have a gradient. To carry zeros for one that the loss does not
  /// depend on would risk 0 * inf.
  SmallVector<int64_t> addCotangents(ReverseSweep &sweep, const DenseSet<Value> &varied) {
    DenseSet<Value> reached;
    for (auto [result, cotangent] : llvm::zip_equal(scan.getResults(), cotangents))
      if (cotangent)
        reached.insert_range(reachedByGradient(result));
    BitVector isReached(scan.getCarried());
    for (ArgumentOp argument : bodyOf(scan).getOps<ArgumentOp>())
      if (isCarried(argument) && reached.contains(argument))
        isReached.set(argument.getIndex());

    SmallVector<int64_t> carried;
    for (auto [index, next, cotangent] : llvm::enumerate(forward.yields(), cotangents)) {
      Value term;
      if (scan.isStacked(index)) {
        term = cotangent && varied.contains(next) ? backward.slice(cotangent) : Value();
      } else if (varied.contains(argumentFor(index)) && (cotangent || isReached[index])) {
        term = backward.carry(cotangent ? cotangent : zerosLike(next));
        carried.push_back(index);
      }
      if (term && varied.contains(next))
        sweep.add(next, term);
    }
    return carried;
  }

  /// For each input, the result of the backward scan that is its gradient, or null.
  SmallVector<Value> collectGradients(ReverseSweep &sweep, ArrayRef<int64_t> carried) {
    SmallVector<Value> gradients(wanted.size());
    for (auto [position, input] : llvm::enumerate(carried)) {
      const Value gradient = sweep.gradientOf(argumentFor(input));
      backward.setNext(position, gradient ? gradient : zerosLike(argumentFor(input)));
      gradients[input] = backward.results()[position];
    }
    DenseSet<Value> seen;
    for (int64_t input : range(scan.getCarried(), std::ssize(wanted))) {
      const Value argument = argumentFor(input);
      const Value term =
          wanted[input] && seen.insert(argument).second ? sweep.gradientOf(argument) : Value();
      if (term && scan.isSliced(input)) {
        gradients[input] = backward.addStack(term);
      } else if (term) {
        const int64_t position = backward.numCarried();
        const Tensor sum(b, backward.carry(zerosLike(term)));
        backward.setNext(position, sum + sum.wrap(term));
        gradients[input] = backward.results()[position];
      }
    }
    return gradients;
  }

  /// So far the backward step reads the values of the forward step directly.
  void saveAndRecompute() {
    SmallVector<Operation *> ops = llvm::map_to_vector(
        forward.arguments(), [](Value argument) { return argument.getDefiningOp(); });
    llvm::append_range(ops, forward.stepOps());
    auto isBackward = [&](Operation *user) {
      return user->getBlock() == b.getBlock() && beforeBackward->isBeforeInBlock(user);
    };
    const DenseSet<Operation *> recomputed(llvm::from_range,
                                           chooseRecomputed(ops, /*flopsPerByte=*/0, isBackward));
    auto isNeeded = [&](Operation *user) { return isBackward(user) || recomputed.contains(user); };

    IRMapping copies;
    for (Operation *op : ops)
      for (Value result : op->getResults())
        if (!recomputed.contains(op) && llvm::any_of(result.getUsers(), isNeeded) &&
            !isa<ArgumentOp>(op))
          copies.map(result, backward.slice(forward.stack(result, b)));
    // These come second, since the stack of a carried value may follow from that of its next one.
    for (Value argument : forward.arguments())
      if (llvm::any_of(argument.getUsers(), isNeeded))
        copies.map(argument, backward.slice(forward.stack(argument, b)));

    const auto users = llvm::to_vector(llvm::make_pointer_range(
        llvm::make_range(std::next(beforeBackward->getIterator()), b.getInsertionPoint())));
    Builder first(b);
    first.setInsertionPointAfter(beforeBackward);
    for (Operation *op : ops)
      if (recomputed.contains(op))
        setOrigin(first.clone(*op, copies), originOf(op).withPhase(Phase::Backward));
    for (Operation *user : users)
      for (OpOperand &operand : user->getOpOperands())
        operand.set(copies.lookupOrDefault(operand.get()));
  }

  Value zerosLike(Value value) { return fullLike({b, value}, 0); }

  Builder &b;
  ScanOp scan;
  ArrayRef<Value> cotangents;
  ArrayRef<bool> wanted;
  Builder ahead;
  ScanBuilder forward;
  /// The ops of the backward step follow this one.
  Operation *beforeBackward;
  ScanBuilder backward;
};

} // namespace

SmallVector<Value> differentiateScan(Builder &b, ScanOp scan, ArrayRef<Value> cotangents,
                                     ArrayRef<bool> wanted) {
  return ScanGradient(b, scan, cotangents, wanted).run();
}

} // namespace dtc
