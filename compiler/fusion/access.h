// How a library's kernel reaches a tensor's elements with strides, in place of copies.
#pragma once

#include "compiler/fusion/space.h"

namespace dtc::fusion {

/// A tensor's elements, as the loops of a Space see them.
struct Access {
  mlir::Value tensor;
  Index place;
};

/// Follows an operand back through all the views that made it.
Access followViews(mlir::Value operand, Position position, Space &space, Space::Fallback giveUp);

/// Follows a result on to the last transpose that takes all of it.
Access followTransposes(mlir::Value result, Position position, Space &space,
                        Space::Fallback giveUp);

} // namespace dtc::fusion
