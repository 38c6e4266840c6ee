#pragma once

#include "compiler/fusion/loops/group.h"

namespace dtc::fusion {

/// Merges groups that run close to each other and read the same tensors, so that those are read
/// once. A group that is merged away is left without members. `outputs` may then list values that
/// need no memory any more, and a group's place may come before something that it reads. A launch
/// costs as much as moving `launchBytes`.
void mergeGroups(mlir::Block &program, llvm::MutableArrayRef<Group> groups, int64_t launchBytes);

} // namespace dtc::fusion
