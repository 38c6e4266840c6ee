// The transfer dialect.
#pragma once

#include "dialects/kernel/kernel.h"

#include "dialects/transfer/transfer_dialect.h.inc"

#define GET_OP_CLASSES
#include "dialects/transfer/transfer_ops.h.inc"
