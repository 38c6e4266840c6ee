#include "compiler/fusion/libraries/attention/destination.h"

#include "compiler/fusion/expansions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

SmallVector<Operation *> onlyUsersOf(Value tensor) {
  auto users = llvm::filter_to_vector(
      tensor.getUsers(), [](Operation *user) { return !isa<AttentionGradientOp>(user); });
  if (users.size() != 1)
    return {};
  while (isa<ReshapeOp, TransposeOp>(users.back()) && users.back()->hasOneUse())
    users.push_back(*users.back()->user_begin());
  return users;
}

} // namespace

Destination::Destination(Value result, Type elementType) : result(result) {
  if (typeOf(result).getElementType() == elementType)
    ops = users = onlyUsersOf(result);
  while (!ops.empty() && !isa<TransposeOp>(ops.back()))
    ops.pop_back();
}

bool Destination::join(MutableArrayRef<Destination> gradients) {
  if (!llvm::all_of(gradients, [&](const Destination &gradient) {
        Operation *last = gradient.users.empty() ? nullptr : gradient.users.back();
        return isa_and_present<ConcatOp>(last) && last == gradients[0].users.back() &&
               last->getNumOperands() == gradients.size();
      }))
    return false;
  for (Destination &gradient : gradients)
    gradient.ops = gradient.users;
  return true;
}

Tensor Destination::resultFrom(Tensor stored) const {
  for (size_t i = ops.size(); i-- > 0;) {
    const Value input = i == 0 ? result : ops[i - 1]->getResult(0);
    if (auto concat = dyn_cast<ConcatOp>(ops[i])) {
      int64_t start = 0;
      for (Value part :
           llvm::make_range(concat.operand_begin(), llvm::find(concat.getInputs(), input)))
        start += shapeOf(part)[concat.getDim()];
      stored = sliceAlong(stored, concat.getDim(), start, shapeOf(input)[concat.getDim()]);
    } else if (auto op = dyn_cast<TransposeOp>(ops[i])) {
      stored = transpose(stored, invertPermutationVector(op.getPermutation()));
    } else {
      stored = reshape(stored, shapeOf(input));
    }
  }
  return stored;
}

void Destination::replaceWithStored(Tensor stored) const {
  const Tensor view = resultFrom(stored);
  end().replaceAllUsesWith(stored);
  Value(result).replaceAllUsesWith(view);
}

void Destination::replaceWith(Tensor value) const {
  Value(result).replaceAllUsesWith(
      convert(reshape(value, shapeOf(result)), typeOf(result).getElementType()));
}

void Destination::store(Tensor value) const {
  if (ops.empty())
    return replaceWith(value);
  for (Operation *op : ops)
    value = isa<TransposeOp>(op) ? transpose(value, cast<TransposeOp>(op).getPermutation())
                                 : reshape(value, shapeOf(op->getResult(0)));
  replaceWithStored(materialize(value));
}

} // namespace dtc::fusion
