// Declares the passes that passes.td describes.
#pragma once

#include "dialects/kernel/kernel.h"
#include "dialects/plan/plan.h"

#include "mlir/Pass/Pass.h"

namespace dtc {

#define GEN_PASS_DECL
#include "compiler/buffers/passes.h.inc"

} // namespace dtc
