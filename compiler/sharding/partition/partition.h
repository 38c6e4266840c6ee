#pragma once

#include "dialects/dist/dist.h"

namespace dtc {

/// Rewrites placed code into what one rank runs; see the pass of the same name.
void partition(mlir::Block &code);

} // namespace dtc
