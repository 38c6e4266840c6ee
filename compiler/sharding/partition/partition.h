#pragma once

#include "dialects/dist/dist.h"

namespace dtc {

/// Rewrites a placed program into what one rank runs; see the pass of the same name.
void partition(graph::ProgramOp program);

} // namespace dtc
