#include "runtime/data/parsers/tar.h"

#include "runtime/data/damage.h"

#include <archive.h>
#include <archive_entry.h>

namespace dtc::data {
namespace {

constexpr int64_t kHeaderBytes = 512;

TarMember::Kind kindOf(archive_entry *entry) {
  if (archive_entry_hardlink(entry) != nullptr || archive_entry_filetype(entry) == AE_IFLNK)
    return TarMember::Kind::Link;
  return archive_entry_filetype(entry) == AE_IFREG ? TarMember::Kind::File : TarMember::Kind::Other;
}

} // namespace

TarReader::TarReader(const Bytes &file, int64_t offset)
    : file_(file), start_(offset), supplied_(offset),
      archive_(archive_read_new(), archive_read_free) {
  auto supplier = [](archive *, void *self, const void **block) -> la_ssize_t {
    return static_cast<TarReader *>(self)->supply(block);
  };
  auto skipper = [](archive *, void *self, la_int64_t count) -> la_int64_t {
    auto &reader = *static_cast<TarReader *>(self);
    count = std::min<int64_t>(count, reader.file_.size() - reader.supplied_);
    reader.supplied_ += count;
    return count;
  };
  archive_read_support_format_tar(archive_.get());
  if (archive_read_open2(archive_.get(), this, nullptr, supplier, skipper, nullptr) != ARCHIVE_OK)
    refuse(offset);
}

int64_t TarReader::supply(const void **block) {
  try {
    block_ = file_.read(supplied_, std::min(blockBytes_, file_.size() - supplied_));
  } catch (...) {
    failure_ = std::current_exception();
    return ARCHIVE_FATAL;
  }
  *block = block_.data();
  supplied_ += std::ssize(block_);
  return std::ssize(block_);
}

std::optional<TarMember> TarReader::next() {
  archive_entry *entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  const int64_t offset = start_ + archive_read_header_position(archive_.get());
  if (status == ARCHIVE_EOF) {
    requireEnd(offset);
    return std::nullopt;
  }
  // It warns of a name that is not in the locale's characters, and then gives its bytes.
  if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(entry))
    refuse(offset);
  TarMember member{archive_entry_pathname(entry), kindOf(entry), offset, archive_entry_size(entry)};
  if (archive_entry_sparse_count(entry) == 0 &&
      member.bytes > file_.size() - start_ - archive_filter_bytes(archive_.get(), 0))
    throw Damage("byte {}: the archive is truncated inside '{}'", file_.size(), member.name);
  return member;
}

std::string TarReader::contents(const TarMember &member) {
  blockBytes_ = std::max(blockBytes_, member.bytes);
  std::string bytes(member.bytes, '\0');
  if (archive_read_data(archive_.get(), bytes.data(), bytes.size()) < 0)
    refuse(member.offset);
  return bytes;
}

/// libarchive also stops where a file is cut between members, and at a header that was wiped.
void TarReader::requireEnd(int64_t offset) const {
  constexpr int64_t kPartBytes = 1 << 16;
  if (file_.size() - offset < kHeaderBytes)
    refuse(offset);
  for (int64_t at = offset; at < file_.size(); at += kPartBytes)
    if (file_.read(at, std::min(kPartBytes, file_.size() - at)).find_first_not_of('\0') !=
        std::string::npos)
      throw Damage("byte {}: the archive ends, but more follows; it is damaged, or was joined "
                   "with cat where tar --concatenate is needed",
                   offset);
}

void TarReader::refuse(int64_t offset) const {
  if (failure_)
    std::rethrow_exception(failure_);
  if (file_.size() - offset < kHeaderBytes)
    throw Damage("byte {}: the archive is truncated", file_.size());
  throw Damage("byte {}: not a tar header; the archive is damaged", offset);
}

} // namespace dtc::data
