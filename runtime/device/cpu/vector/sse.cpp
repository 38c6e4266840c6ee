#include "runtime/device/cpu/vector/kernels.h"

#include "runtime/device/cpu/vector/attention_blocks.h"
#include "runtime/device/cpu/vector/correlation_blocks.h"
#include "runtime/device/cpu/vector/gemm_blocks.h"

const dtc::cpu::VectorKernels dtc::cpu::kSseKernels = {
    AttentionBlocks<4>::attend, CorrelationBlocks<4>::correlate, GemmBlocks<4>::kKernels};
