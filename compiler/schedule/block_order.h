// Tells which of two ops comes first while a pass moves them about.
#pragma once

#include "mlir/IR/Operation.h"

namespace dtc {

/// `Operation::isBeforeInBlock` numbers the whole block again after each move, which makes a pass
/// quadratic. Here an op that moves takes the number of its new neighbour, so numbers never
/// decrease along the block, and only ops with equal numbers have to be searched.
class BlockOrder {
public:
  explicit BlockOrder(mlir::Block &code) {
    for (mlir::Operation &op : code)
      numbers.try_emplace(&op, numbers.size());
  }

  bool isBefore(mlir::Operation *a, mlir::Operation *b) const {
    const size_t number = numbers.at(a), other = numbers.at(b);
    if (number != other || a == b)
      return number < other;
    auto hasLeft = [&](mlir::Operation *op) { return !op || numbers.at(op) != number; };
    for (mlir::Operation *fromA = a, *fromB = b;;) {
      fromA = fromA->getNextNode();
      fromB = fromB->getNextNode();
      if (fromA == b || hasLeft(fromB))
        return true;
      if (fromB == a || hasLeft(fromA))
        return false;
    }
  }

  /// Either op may be null, and then these two return the other.
  mlir::Operation *later(mlir::Operation *a, mlir::Operation *b) const {
    return !a || (b && isBefore(a, b)) ? b : a;
  }
  mlir::Operation *earlier(mlir::Operation *a, mlir::Operation *b) const {
    return !a || (b && isBefore(b, a)) ? b : a;
  }

  /// Must be called when `op` has been put right before or after `neighbour`.
  void notePlaced(mlir::Operation *op, mlir::Operation *neighbour) {
    numbers.insert_or_assign(op, size_t{numbers.at(neighbour)});
  }

private:
  llvm::DenseMap<mlir::Operation *, size_t> numbers;
};

} // namespace dtc
