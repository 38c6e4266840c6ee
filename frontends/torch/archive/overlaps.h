// Finds tensors that share some of their memory, without being the same tensor.
#pragma once

#include "frontends/torch/archive/archive.h"

namespace dtc::torch {

/// For each such tensor, one of those with which it shares an element.
std::map<std::string, std::string> findOverlaps(const Archive &archive);

} // namespace dtc::torch
