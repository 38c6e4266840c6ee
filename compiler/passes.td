// All the passes, for dtc-opt and the reference. stages.cpp orders them.

include "compiler/masks/passes.td"
include "compiler/batch/passes.td"
include "compiler/precision/passes.td"
include "compiler/autodiff/passes.td"
include "compiler/simplify/passes.td"
include "compiler/remat/passes.td"
include "compiler/sharding/passes.td"
include "compiler/structure/passes.td"
include "compiler/target/passes.td"
include "compiler/fusion/passes.td"
include "compiler/schedule/passes.td"
include "compiler/buffers/passes.td"
