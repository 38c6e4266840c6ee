#include "runtime/device/cpu/vector/kernels.h"

#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#include "runtime/device/cpu/vector/attention_blocks.h"
#include "runtime/device/cpu/vector/gemm_blocks.h"
#include "runtime/device/cpu/vector/patch_blocks.h"
#include "runtime/device/cpu/vector/winograd_blocks.h"
#pragma clang attribute pop

const dtc::cpu::VectorKernels dtc::cpu::kAvx2Kernels = {
    AttentionBlocks<8>::attend,
    {PatchBlocks<8>::convolve, WinogradBlocks<8, 2>::convolve, WinogradBlocks<8, 4>::convolve},
    GemmBlocks<8>::kKernels};
