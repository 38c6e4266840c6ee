// Declares the passes that passes.td describes.
#pragma once

#include "dialects/dist/dist.h"

#include "mlir/Pass/Pass.h"

namespace dtc {

#define GEN_PASS_DECL
#include "compiler/sharding/passes.h.inc"

} // namespace dtc
