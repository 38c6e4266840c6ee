#include "compiler/fusion/access.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

Access followViews(Value operand, Position position, Space &space, Space::Fallback giveUp) {
  for (; auto view = operand.getDefiningOp<View>(); operand = view->getOperand(0))
    position = space.sourceOf(view, position, giveUp);
  return {operand, position.flatten()};
}

Access followTransposes(Value result, Position position, Space &space, Space::Fallback giveUp) {
  Access access = {result, position.flatten()};
  for (Value tensor = result; tensor.hasOneUse();) {
    Operation *user = *tensor.user_begin();
    if (!isa<ReshapeOp, TransposeOp>(user))
      break;
    if (auto transpose = dyn_cast<TransposeOp>(user)) {
      Position source = space.reshape(position, shapeOf(tensor), giveUp);
      position = {Dims(shapeOf(transpose))};
      for (int64_t dim : transpose.getPermutation())
        position.indices.push_back(source.indices[dim]);
      access = {transpose, position.flatten()};
    }
    tensor = user->getResult(0);
  }
  return access;
}

} // namespace dtc::fusion
