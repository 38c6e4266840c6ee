#include "runtime/device/cuda/staging.h"

#include "formats/plan/traffic.h"

#include <algorithm>
#include <cstring>

namespace dtc::cuda {
namespace {

int64_t stagingOffset(const fb::PlanT &plan, const std::string &path) {
  const fb::Span staging = plan.staging ? *plan.staging : fb::Span();
  if (staging.bytes() < stagingBytes(plan))
    throw InputError("{}: staging: the plan is invalid: the arena has no room for arriving inputs",
                     path);
  return staging.offset();
}

int64_t resultBytes(const fb::PlanT &plan) {
  int64_t bytes = 0;
  for (const auto &program : plan.programs)
    bytes = std::max(bytes, packedOffsets(downloadsOf(*program, Mesh::of(plan))).back());
  return bytes;
}

} // namespace

Staging::Buffer::Buffer(int64_t bytes)
    : memory(driver().cuMemAllocHost, driver().cuMemFreeHost, std::max<int64_t>(bytes, 1)) {}

Staging::Staging(const fb::PlanT &plan, const std::string &path, std::byte *arena,
                 const Streams &streams)
    : arena_(addressOf(arena)), staging_(arena_ + stagingOffset(plan, path)), streams_(streams),
      uploads_{Buffer(stagingBytes(plan)), Buffer(stagingBytes(plan))},
      downloads_{Buffer(resultBytes(plan)), Buffer(resultBytes(plan))} {}

void Staging::upload(std::span<const fb::Span> spans, Device::Filler fill) {
  Buffer &buffer = uploads_[uploaded_++ % uploads_.size()];
  streams_.await(buffer.copied);
  buffer.offsets = packedOffsets(spans);
  if (buffer.offsets.back() == 0)
    return;
  for (size_t i = 0; i < spans.size(); ++i)
    fill(i, buffer.at(i));

  stagingIsFree_.holdUp(streams_.copy());
  driver().cuMemcpyHtoDAsync(staging_, buffer.memory, buffer.offsets.back(), streams_.copy());
  buffer.copied.recordOn(streams_.copy());

  buffer.copied.holdUp(streams_.compute());
  for (size_t i = 0; i < spans.size(); ++i)
    if (spans[i].bytes() > 0)
      driver().cuMemcpyDtoDAsync(arena_ + spans[i].offset(), staging_ + buffer.offsets[i],
                                 spans[i].bytes(), streams_.compute());
  stagingIsFree_.recordOn(streams_.compute());
}

void Staging::requestDownload(std::span<const fb::Span> spans) {
  if (requested_ - downloaded_ == downloads_.size())
    throw std::logic_error("too many runs are unfinished");
  Buffer &buffer = downloads_[requested_++ % downloads_.size()];
  buffer.offsets = packedOffsets(spans);
  for (size_t i = 0; i < spans.size(); ++i)
    if (spans[i].bytes() > 0)
      driver().cuMemcpyDtoHAsync(buffer.at(i), arena_ + spans[i].offset(), spans[i].bytes(),
                                 streams_.compute());
  buffer.copied.recordOn(streams_.compute());
}

void Staging::finishDownload(Device::Reader read) {
  const Buffer &buffer = downloads_[downloaded_++ % downloads_.size()];
  streams_.await(buffer.copied);
  for (size_t i = 0; i + 1 < buffer.offsets.size(); ++i)
    read(i, buffer.at(i));
}

void Staging::requestCondition(const fb::Span &span) {
  const Buffer &buffer = conditions_.try_emplace(span.offset(), sizeof(int64_t)).first->second;
  driver().cuMemcpyDtoHAsync(buffer.memory, arena_ + span.offset(), span.bytes(),
                             streams_.compute());
  buffer.copied.recordOn(streams_.compute());
}

int64_t Staging::awaitCondition(const fb::Span &span) const {
  const Buffer &buffer = conditions_.at(span.offset());
  streams_.await(buffer.copied);
  int64_t value = 0;
  std::memcpy(&value, buffer.memory.get(), span.bytes());
  return value;
}

} // namespace dtc::cuda
