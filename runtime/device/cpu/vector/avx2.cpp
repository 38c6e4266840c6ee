#include "runtime/device/cpu/vector/kernels.h"

#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#include "runtime/device/cpu/vector/attention_blocks.h"
#include "runtime/device/cpu/vector/correlation_blocks.h"
#include "runtime/device/cpu/vector/gemm_blocks.h"
#pragma clang attribute pop

const dtc::cpu::VectorKernels dtc::cpu::kAvx2Kernels = {
    AttentionBlocks<8>::attend, CorrelationBlocks<8>::correlate, GemmBlocks<8>::kKernels};
