#include "runtime/device/cpu/attention/head.h"

#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))),    \
                             apply_to = function)
#include "runtime/device/cpu/attention/blocks.h"
#pragma clang attribute pop

void dtc::cpu::attendWithAvx512(const Head &head, int64_t block, float *scratch) {
  AttentionBlocks<16>::attend(head, block, scratch);
}
