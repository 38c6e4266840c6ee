#include "runtime/data/io/bytes.h"

#include "support/error.h"

#include <algorithm>
#include <cstdlib>
#include <fcntl.h>
#include <unistd.h>

namespace dtc::data {
namespace {

constexpr int64_t kMaxTailBytes = 1 << 18;
constexpr size_t kMaxOpenFiles = 32;

std::string temporaryFolder() {
  const char *folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

} // namespace

void Bytes::requireRange(int64_t offset, int64_t count) const {
  if (offset < 0 || count < 0 || count > size() - offset)
    throw InputError("{}: byte {}: it is truncated: {} bytes are needed from byte {}", name_,
                     size(), count, offset);
}

void Bytes::read(int64_t offset, int64_t count, void *target) const {
  requireRange(offset, count);
  if (count > 0)
    copy(offset, count, target);
}

std::string Bytes::read(int64_t offset, int64_t count) const {
  requireRange(offset, count);
  std::string contents(count, '\0');
  read(offset, count, contents.data());
  return contents;
}

bool Bytes::startsWith(std::string_view prefix) const {
  return size() >= std::ssize(prefix) && read(0, std::ssize(prefix)) == prefix;
}

FileBytes::FileBytes(const std::string &path, size_t siblings)
    : Bytes(path), file_(path), size_(file_->size()) {
  if (siblings > kMaxOpenFiles)
    file_.reset();
}

void FileBytes::copy(int64_t offset, int64_t count, void *target) const {
  if (file_)
    file_->read(offset, count, target);
  else
    InputFile(name()).read(offset, count, target);
}

void Spool::append(const void *data, int64_t count) {
  const std::string_view bytes(static_cast<const char *>(data), count);
  if (std::ssize(tail_) + count > kMaxTailBytes) {
    flush(tail_);
    tail_.clear();
  }
  if (count >= kMaxTailBytes)
    flush(bytes);
  else
    tail_ += bytes;
}

void Spool::appendAll(const Bytes &source) {
  for (int64_t offset = 0; offset < source.size(); offset += kMaxTailBytes) {
    const std::string part = source.read(offset, std::min(kMaxTailBytes, source.size() - offset));
    append(part.data(), std::ssize(part));
  }
}

void Spool::flush(std::string_view bytes) {
  const std::string place =
      fmt::format("{}: its temporary file in {} (TMPDIR)", name(), temporaryFolder());
  if (!file_) {
    std::string path = temporaryFolder() + "/dtc-data-XXXXXX";
    file_ = Descriptor(mkostemp(path.data(), O_CLOEXEC));
    if (!file_)
      throw RunError("{}: cannot write: {}", place, systemError());
    unlink(path.c_str());
  }
  writeAll(file_, place, bytes);
  flushed_ += std::ssize(bytes);
}

void Spool::copy(int64_t offset, int64_t count, void *target) const {
  auto *next = static_cast<char *>(target);
  while (count > 0 && offset < flushed_) {
    const ssize_t got = pread(file_.get(), next, std::min(count, flushed_ - offset), offset);
    if (got < 0 && errno == EINTR)
      continue;
    if (got <= 0)
      throw RunError("{}: its temporary file: cannot read: {}", name(), systemError());
    next += got;
    offset += got;
    count -= got;
  }
  if (count > 0)
    tail_.copy(next, count, offset - flushed_);
}

void StringTable::append(std::string_view text) {
  characters_.append(text.data(), std::ssize(text));
  ends_.appendValue(characters_.size());
}

std::string StringTable::operator[](int64_t index) const {
  const int64_t start = index == 0 ? 0 : ends_.valueAt<int64_t>((index - 1) * 8);
  return characters_.read(start, ends_.valueAt<int64_t>(index * 8) - start);
}

} // namespace dtc::data
