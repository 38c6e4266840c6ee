// What travels between the host and the device in each run of a program.
#pragma once

#include "formats/plan/shard.h"

#include <span>

namespace dtc {

/// The program's scalars, then its inputs.
std::vector<fb::Span> uploadsOf(const fb::ProgramT &program, const Mesh &mesh);
/// The program's outputs, then the statuses of its checks.
std::vector<fb::Span> downloadsOf(const fb::ProgramT &program, const Mesh &mesh);

/// Packs the spans into one block: where each starts in it, and then where the block ends.
std::vector<int64_t> packedOffsets(std::span<const fb::Span> spans);

/// The size that a CUDA plan's `staging` needs, which is that of the largest packed upload.
int64_t stagingBytes(const fb::PlanT &plan);

} // namespace dtc
