// Declares the passes that passes.td describes.
#pragma once

#include "dialects/graph/graph.h"

#include "mlir/Pass/Pass.h"

namespace dtc {

#define GEN_PASS_DECL
#include "compiler/autodiff/passes.h.inc"

} // namespace dtc
