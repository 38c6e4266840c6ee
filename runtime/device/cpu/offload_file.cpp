#include "runtime/device/cpu/offload_file.h"

#include "support/error.h"
#include "support/text.h"

#include <fcntl.h>
#include <filesystem>
#include <unistd.h>

namespace dtc::cpu {
namespace {

Descriptor openNameless(const std::string &folder) {
  if (Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)); file)
    return file;
  // Not every file system has O_TMPFILE.
  std::string path = folder + "/.offload-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  if (!file)
    throw InputError("{}: memory.offload_dir: cannot create a file there: {}", folder,
                     systemError());
  unlink(path.c_str());
  return file;
}

/// `call` is pread or pwrite, either of which may do less than it is asked to.
template <typename Byte, typename Call>
bool moveAll(Call call, const Descriptor &file, int64_t offset, std::span<Byte> data) {
  while (!data.empty()) {
    errno = EIO;
    const ssize_t done = call(file.get(), data.data(), data.size(), offset);
    if (done > 0) {
      data = data.subspan(done);
      offset += done;
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

} // namespace

OffloadFile::OffloadFile(std::string folder, int64_t bytes) : folder_(std::move(folder)) {
  std::error_code error;
  if (std::filesystem::create_directories(folder_, error); error)
    throw InputError("{}: memory.offload_dir: cannot create the folder: {}", folder_,
                     error.message());
  file_ = openNameless(folder_);
  // Reserved now, so that a run that starts does not find the disk full later.
  while ((errno = posix_fallocate(file_.get(), 0, bytes)) == EINTR) {
  }
  if (errno != 0)
    throw RunError("{}: cannot reserve the {} that each rank offloads: {}; make room, or set "
                   "memory.offload_dir to a folder on another disk",
                   folder_, formatBytes(bytes), systemError());
}

void OffloadFile::read(int64_t offset, std::span<std::byte> data) const {
  if (!moveAll(pread, file_, offset, data))
    throw RunError("{}: cannot read the offload file: {}", folder_, systemError());
}

void OffloadFile::write(int64_t offset, std::span<const std::byte> data) const {
  if (!moveAll(pwrite, file_, offset, data))
    throw RunError("{}: cannot write the offload file: {}", folder_, systemError());
}

} // namespace dtc::cpu
