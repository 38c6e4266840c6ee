#include "runtime/device/cpu/vector/kernels.h"

#include "runtime/device/cpu/vector/attention_blocks.h"
#include "runtime/device/cpu/vector/gemm_blocks.h"
#include "runtime/device/cpu/vector/patch_blocks.h"
#include "runtime/device/cpu/vector/winograd_blocks.h"

const dtc::cpu::VectorKernels dtc::cpu::kSseKernels = {
    AttentionBlocks<4>::attend,
    {PatchBlocks<4>::convolve, WinogradBlocks<4, 2>::convolve, WinogradBlocks<4, 4>::convolve},
    GemmBlocks<4>::kKernels};
