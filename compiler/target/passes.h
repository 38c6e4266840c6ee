// Declares the passes that passes.td describes.
#pragma once

#include "compiler/target/target.h"

#include "mlir/Pass/Pass.h"

namespace dtc {

#define GEN_PASS_DECL
#include "compiler/target/passes.h.inc"

} // namespace dtc
