#include "runtime/data/io/unpacker.h"

#include "support/error.h"
#include "support/file.h"

#include <archive.h>
#include <zlib.h>

namespace dtc::data {

Unpacker::Unpacker(std::string path)
    : path_(std::move(path)), file_(gzopen(InputFile(path_).path().c_str(), "rbe"), gzclose),
      block_(1 << 16), archive_(archive_read_new(), archive_read_free) {
  if (!file_)
    throw InputError("{}: cannot open: {}", path_, systemError());
  for (auto support : {archive_read_support_filter_bzip2, archive_read_support_filter_xz,
                       archive_read_support_filter_zstd, archive_read_support_format_empty,
                       archive_read_support_format_raw})
    support(archive_.get());
  auto supplier = [](archive *, void *self, const void **block) -> la_ssize_t {
    return static_cast<Unpacker *>(self)->supply(block);
  };
  if (archive_read_open(archive_.get(), this, nullptr, supplier, nullptr) != ARCHIVE_OK)
    refuse();
  archive_entry *entry = nullptr;
  const int status = archive_read_next_header(archive_.get(), &entry);
  isEmpty_ = status == ARCHIVE_EOF;
  if (status != ARCHIVE_OK && !isEmpty_)
    refuse();
}

bool Unpacker::isPacked() const {
  return gzdirect(file_.get()) == 0 ||
         archive_filter_code(archive_.get(), 0) != ARCHIVE_FILTER_NONE;
}

int64_t Unpacker::read(char *target, int64_t count) {
  const int64_t got = isEmpty_ ? 0 : archive_read_data(archive_.get(), target, count);
  int code = Z_OK;
  gzerror(file_.get(), &code);
  if (got < 0 || code != Z_OK)
    refuse();
  return got;
}

int64_t Unpacker::supply(const void **block) {
  *block = block_.data();
  return gzread(file_.get(), block_.data(), block_.size());
}

void Unpacker::refuse() const {
  int code = Z_OK;
  std::string_view cause = gzerror(file_.get(), &code);
  if (const char *own = archive_error_string(archive_.get()); code == Z_OK && own != nullptr)
    cause = own;
  // Both libraries put their own name, or the file's, in front.
  if (const size_t colon = cause.rfind(": "); colon != std::string_view::npos)
    cause.remove_prefix(std::min(cause.find_first_not_of(": ", colon), cause.size()));
  throw InputError("{}: before byte {}: the file is truncated or damaged: {}", path_,
                   gzoffset(file_.get()), cause);
}

} // namespace dtc::data
