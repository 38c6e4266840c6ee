// Declares every pass.
#pragma once

#include "compiler/autodiff/passes.h"
#include "compiler/batch/passes.h"
#include "compiler/buffers/passes.h"
#include "compiler/fusion/passes.h"
#include "compiler/masks/passes.h"
#include "compiler/precision/passes.h"
#include "compiler/remat/passes.h"
#include "compiler/schedule/passes.h"
#include "compiler/sharding/passes.h"
#include "compiler/simplify/passes.h"
#include "compiler/structure/passes.h"
#include "compiler/target/passes.h"
