#include "runtime/device/cpu/attention/blocks.h"

void dtc::cpu::attendWithSse(const Head &head, int64_t block, float *scratch) {
  AttentionBlocks<4>::attend(head, block, scratch);
}
