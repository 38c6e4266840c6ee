#include "support/file.h"

#include "support/error.h"
#include "support/outputs.h"
#include "support/text_decoder.h"

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <filesystem>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace dtc {
namespace {

std::string folderOf(const std::string &path) {
  size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

/// Renaming over a link would replace the link, and leave its file as it was.
std::string fileBehind(std::string path) {
  std::error_code error;
  if (!std::filesystem::is_symlink(path, error))
    return path;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? std::move(path) : target.string();
}

} // namespace

std::string systemError() { return std::generic_category().message(errno); }

Descriptor::~Descriptor() {
  if (number_ >= 0)
    close(number_);
}

// O_NONBLOCK keeps a named pipe from blocking the open; it means nothing for a regular file.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!descriptor_ || fstat(descriptor_.get(), &status) != 0)
    throw InputError("{}: cannot open: {}", path_, systemError());
  if (S_ISDIR(status.st_mode))
    throw InputError("{}: is a folder, not a file", path_);
  if (!S_ISREG(status.st_mode))
    throw InputError("{}: is not a regular file", path_);
  refuseToReadOutput(path_, status);
  size_ = status.st_size;
}

void InputFile::requireRange(int64_t offset, int64_t bytes) const {
  if (offset < 0 || bytes < 0 || bytes > size_ - offset)
    throw InputError("{}: byte {}: the file is truncated: {} bytes are needed from byte {}", path_,
                     size_, bytes, offset);
}

void InputFile::read(int64_t offset, int64_t bytes, void *target) const {
  requireRange(offset, bytes);
  for (int64_t done = 0; done < bytes;) {
    ssize_t got =
        pread(descriptor_.get(), static_cast<char *>(target) + done, bytes - done, offset + done);
    if (got == 0)
      throw InputError("{}: byte {}: the file was truncated while in use", path_, offset + done);
    if (got < 0 && errno != EINTR)
      throw InputError("{}: byte {}: cannot read: {}", path_, offset + done, systemError());
    done += std::max<ssize_t>(got, 0);
  }
}

std::string InputFile::read(int64_t offset, int64_t bytes) const {
  requireRange(offset, bytes);
  std::string contents(bytes, '\0');
  read(offset, bytes, contents.data());
  return contents;
}

AtomicFile::AtomicFile(std::string path)
    : path_(fileBehind(std::move(path))),
      temporary_(fmt::format("{}.{}.partial", path_, getpid())) {
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  // Renaming over a device such as /dev/null would replace it.
  if (replaces && !S_ISREG(old.st_mode))
    throw InputError("{}: cannot write: it is {}", path_,
                     S_ISDIR(old.st_mode) ? "a folder" : "not a regular file");
  descriptor_ = Descriptor(
      open(temporary_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, replaces ? 0600 : 0666));
  if (descriptor_ && replaces) {
    // Nobody may read the new file who could not read the old one.
    const bool hasGroup = fchown(descriptor_.get(), old.st_uid, old.st_gid) == 0 ||
                          fchown(descriptor_.get(), -1, old.st_gid) == 0;
    fchmod(descriptor_.get(), old.st_mode & (hasGroup ? 0777 : 0707));
  }
  if (descriptor_)
    return;
  if (errno == ENOSPC || errno == EDQUOT)
    throw RunError("{}: cannot write: {}", path_, systemError());
  throw InputError("{}: cannot write: {}", path_, systemError());
}

AtomicFile::~AtomicFile() {
  if (descriptor_)
    unlink(temporary_.c_str());
}

void AtomicFile::write(const void *data, int64_t bytes) {
  writeAll(descriptor_, path_, {static_cast<const char *>(data), static_cast<size_t>(bytes)});
}

void AtomicFile::seek(int64_t offset) {
  if (lseek(descriptor_.get(), offset, SEEK_SET) < 0)
    throw RunError("{}: cannot write: {}", path_, systemError());
}

void AtomicFile::commit() {
  if (fsync(descriptor_.get()) != 0 || rename(temporary_.c_str(), path_.c_str()) != 0)
    throw RunError("{}: cannot write: {}", path_, systemError());
  descriptor_ = {};
  syncFolder(folderOf(path_));
}

void writeFileAtomically(const std::string &path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

std::string readTextFile(const std::string &path) {
  const InputFile file(path);
  TextDecoder decoder(path, TextDecoder::Accepts::AnyButZero);
  std::string text;
  // In parts, so that a huge binary file is refused before it is all in memory.
  constexpr int64_t kPartBytes = 1 << 16;
  for (int64_t at = 0; at < file.size(); at += kPartBytes)
    decoder.add(file.read(at, std::min(kPartBytes, file.size() - at)), text);
  decoder.finish();
  return text;
}

void writeAll(const Descriptor &descriptor, const std::string &path, std::string_view data) {
  while (!data.empty()) {
    ssize_t written = ::write(descriptor.get(), data.data(), data.size());
    if (written < 0 && errno != EINTR)
      throw RunError("{}: cannot write: {}", path, systemError());
    data.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void syncFolder(const std::string &path) {
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some network file systems cannot sync a folder, and say so with EINVAL.
  if (folder && fsync(folder.get()) != 0 && errno != EINVAL)
    throw RunError("{}: cannot write: {}", path, systemError());
}

} // namespace dtc
