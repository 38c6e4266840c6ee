#include "runtime/data/parsers/npz.h"

#include "runtime/data/parsers/npy.h"
#include "support/error.h"

#include <algorithm>
#include <mutex>
#include <zip.h>

namespace dtc::data {
namespace {

struct Archive {
  std::unique_ptr<zip_t, void (*)(zip_t *)> zip{nullptr, zip_discard};
  /// libzip reads all members through one stream.
  std::mutex mutex;
};

/// A compressed member is slow to read in any order but its own.
class Member final : public Bytes {
public:
  Member(std::string name, std::shared_ptr<Archive> archive, const zip_stat_t &status)
      : Bytes(std::move(name)), archive_(std::move(archive)), status_(status) {}

  int64_t size() const override { return static_cast<int64_t>(status_.size); }
  bool isCompressed() const { return status_.comp_method != ZIP_CM_STORE; }

  /// Reads the whole member, into `copy` if given. libzip compares the checksum at the end.
  void verify(Spool *copy) const {
    const std::lock_guard lock(archive_->mutex);
    rewind();
    readUpTo(size(), copy);
    if (char extra = 0; readSome(&extra, 1) != 0)
      fail("it is longer than its header says");
  }

private:
  void copy(int64_t offset, int64_t count, void *target) const override {
    const std::lock_guard lock(archive_->mutex);
    if (!file_ || (isCompressed() && offset < position_))
      rewind();
    if (isCompressed())
      readUpTo(offset, nullptr);
    else if (zip_fseek(file_.get(), offset, SEEK_SET) != 0)
      fail(zip_file_strerror(file_.get()));
    position_ = offset;
    readExactly(target, count);
  }

  void rewind() const {
    file_.reset(zip_fopen_index(archive_->zip.get(), status_.index, 0));
    position_ = 0;
    if (!file_)
      fail(zip_strerror(archive_->zip.get()));
  }

  void readUpTo(int64_t end, Spool *copy) const {
    constexpr int64_t kPartBytes = 1 << 18;
    for (std::string part; position_ < end;) {
      part.resize(std::min(kPartBytes, end - position_));
      readExactly(part.data(), std::ssize(part));
      if (copy)
        copy->append(part.data(), std::ssize(part));
    }
  }

  void readExactly(void *target, int64_t count) const {
    for (int64_t done = 0; done < count;) {
      const int64_t got = readSome(static_cast<char *>(target) + done, count - done);
      if (got == 0)
        fail("it is truncated");
      done += got;
    }
  }

  int64_t readSome(void *target, int64_t count) const {
    const int64_t got = zip_fread(file_.get(), target, std::min<int64_t>(count, 1 << 30));
    if (got < 0)
      fail(fmt::format("it is damaged: {}", zip_file_strerror(file_.get())));
    position_ += got;
    return got;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("{}: {}", name(), cause);
  }

  std::shared_ptr<Archive> archive_;
  zip_stat_t status_;
  mutable std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> file_{nullptr, zip_fclose};
  mutable int64_t position_ = 0;
};

} // namespace

std::map<std::string, StoredArray> listNpzArrays(const std::string &path) {
  const auto archive = std::make_shared<Archive>();
  archive->zip.reset(zip_open(path.c_str(), ZIP_RDONLY, nullptr));
  if (!archive->zip)
    throw InputError("{}: zip directory: it cannot be read; the file is truncated or damaged",
                     path);
  std::map<std::string, StoredArray> arrays;
  zip_stat_t status{};
  for (uint64_t entry = 0; zip_stat_index(archive->zip.get(), entry, 0, &status) == 0; ++entry) {
    std::string name = status.name != nullptr ? status.name : "";
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/"))
      continue;
    name.resize(name.rfind('.'));
    if (const std::optional<StoredArray> array = parseNpy(
            std::make_shared<Member>(fmt::format("{}: array '{}'", path, name), archive, status)))
      arrays[name] = *array;
  }
  return arrays;
}

void unpackNpzArray(StoredArray &array) {
  constexpr int64_t kMaxVerifiedBytes = 1 << 30;
  const auto *member = dynamic_cast<const Member *>(array.bytes.get());
  if (!member)
    return;
  if (member->isCompressed()) {
    const auto unpacked = std::make_shared<Spool>(member->name());
    member->verify(unpacked.get());
    array.bytes = unpacked;
  } else if (member->size() <= kMaxVerifiedBytes) {
    member->verify(nullptr);
  }
}

} // namespace dtc::data
