#include "runtime/device/cpu/vector/kernels.h"

#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma"))),    \
                             apply_to = function)
#include "runtime/device/cpu/vector/attention_blocks.h"
#include "runtime/device/cpu/vector/gemm_blocks.h"
#include "runtime/device/cpu/vector/patch_blocks.h"
#include "runtime/device/cpu/vector/winograd_blocks.h"
#pragma clang attribute pop

const dtc::cpu::VectorKernels dtc::cpu::kAvx512Kernels = {
    AttentionBlocks<16>::attend,
    {PatchBlocks<16>::convolve, WinogradBlocks<16, 2>::convolve, WinogradBlocks<16, 4>::convolve},
    GemmBlocks<16>::kKernels};
