// The plan dialect.
#pragma once

#include "dialects/dist/dist.h"

#include "dialects/plan/plan_dialect.h.inc"
#include "dialects/plan/plan_enums.h.inc"

#define GET_OP_CLASSES
#include "dialects/plan/plan_ops.h.inc"
