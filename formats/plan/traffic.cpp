#include "formats/plan/traffic.h"

#include <algorithm>

namespace dtc {

std::vector<fb::Span> uploadsOf(const fb::ProgramT &program, const Mesh &mesh) {
  std::vector<fb::Span> spans;
  spans.reserve(program.scalars.size() + program.inputs.size());
  for (const auto &scalar : program.scalars)
    spans.emplace_back(scalar->offset, sizeof(int64_t));
  for (const auto &input : program.inputs)
    spans.push_back(spanOf(*input, mesh));
  return spans;
}

std::vector<fb::Span> downloadsOf(const fb::ProgramT &program, const Mesh &mesh) {
  std::vector<fb::Span> spans;
  spans.reserve(program.outputs.size() + program.checks.size());
  for (const auto &output : program.outputs)
    spans.push_back(spanOf(*output, mesh));
  for (const auto &check : program.checks)
    spans.emplace_back(check->offset, sizeof(int64_t));
  return spans;
}

std::vector<int64_t> packedOffsets(std::span<const fb::Span> spans) {
  constexpr int64_t kAlignment = 64;
  std::vector<int64_t> offsets = {0};
  for (const fb::Span &span : spans)
    offsets.push_back(offsets.back() + (span.bytes() + kAlignment - 1) / kAlignment * kAlignment);
  return offsets;
}

int64_t stagingBytes(const fb::PlanT &plan) {
  int64_t bytes = 0;
  for (const auto &program : plan.programs)
    bytes = std::max(bytes, packedOffsets(uploadsOf(*program, Mesh::of(plan))).back());
  return bytes;
}

} // namespace dtc
