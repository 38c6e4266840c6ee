#include "runtime/device/cpu/attention/head.h"

#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#include "runtime/device/cpu/attention/blocks.h"
#pragma clang attribute pop

void dtc::cpu::attendWithAvx2(const Head &head, int64_t block, float *scratch) {
  AttentionBlocks<8>::attend(head, block, scratch);
}
