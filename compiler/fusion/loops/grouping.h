#pragma once

#include "compiler/fusion/loops/group.h"
#include "compiler/target/target.h"

namespace dtc::fusion {

/// Decides which ops of the block share a kernel.
Grouping findGroups(mlir::Block &program, const Target &target);

} // namespace dtc::fusion
