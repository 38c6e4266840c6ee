#pragma once

#include "formats/plan/shard.h"

namespace dtc {

/// The states that a stack stands for, given the name of each entry along its dimension 0. So a
/// checkpoint shows nothing of how the entries were stacked, or of which rank had which.
std::vector<std::unique_ptr<fb::StateT>>
membersOf(const fb::StateT &stack, const std::vector<std::string> &names, const Mesh &mesh);

} // namespace dtc
