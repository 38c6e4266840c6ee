#include "formats/weights/stored_part.h"

#include "support/convert.h"

#include <algorithm>

namespace dtc {
namespace {

/// Reading this much at least spares short stretches a system call each.
constexpr int64_t kLeastWindowBytes = int64_t{16} << 10;
constexpr int64_t kMostWindowBytes = int64_t{1} << 20;

} // namespace

const std::byte *PartReader::view(const std::string &path, int64_t offset, int64_t bytes) {
  if (!file_ || file_->path() != path) {
    file_.emplace(path);
    window_.clear();
  }
  if (offset < windowOffset_ || offset + bytes > windowOffset_ + std::ssize(window_)) {
    windowOffset_ = offset;
    window_.resize(std::max(bytes, std::min(kLeastWindowBytes, file_->size() - offset)));
    file_->read(offset, std::ssize(window_), window_.data());
  }
  return window_.data() + (offset - windowOffset_);
}

void PartReader::read(const std::vector<StoredPart> &parts, const Shard &wanted, DType dtype,
                      std::byte *target) {
  for (const StoredPart &part : parts) {
    const int64_t bytes = bytesOf(part.dtype);
    forEachSharedStretch(part.shard, part.strides, wanted, [&](const Stretch &stretch) {
      const int64_t step = stretch.sourceStride * bytes;
      const int64_t most = std::max<int64_t>(kMostWindowBytes / std::max(step, bytes), 1);
      for (int64_t done = 0; done < stretch.count; done += most) {
        const int64_t count = std::min(most, stretch.count - done);
        const int64_t offset = part.offset + stretch.source * bytes + done * step;
        convertElements(part.dtype, view(part.path, offset, (count - 1) * step + bytes), dtype,
                        target + (stretch.target + done * stretch.targetStride) * bytesOf(dtype),
                        count, stretch.sourceStride, stretch.targetStride);
      }
    });
  }
}

} // namespace dtc
