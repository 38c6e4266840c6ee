// Reading and writing files, with errors that name the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace dtc {

/// Owns a file descriptor, or nothing if it is negative.
class Descriptor {
public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor &&other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

private:
  int number_ = -1;
};

/// A regular file, which several threads may read at once. Every failure is an InputError.
class InputFile {
public:
  explicit InputFile(std::string path);

  const std::string &path() const { return path_; }
  int64_t size() const { return size_; }
  /// Reads exactly `bytes` bytes.
  void read(int64_t offset, int64_t bytes, void *target) const;
  std::string read(int64_t offset, int64_t bytes) const;

private:
  void requireRange(int64_t offset, int64_t bytes) const;

  std::string path_;
  Descriptor descriptor_;
  int64_t size_ = 0;
};

/// A file that appears under its name only when it is complete and on disk. Without a commit,
/// nothing is left. A path that cannot be written is an InputError; a failed write is a RunError.
class AtomicFile {
public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile &) = delete;
  AtomicFile &operator=(const AtomicFile &) = delete;
  ~AtomicFile();

  void write(const void *data, int64_t bytes);
  void write(std::string_view text) { write(text.data(), static_cast<int64_t>(text.size())); }
  /// Says where the next write goes.
  void seek(int64_t offset);
  void commit();

private:
  std::string path_;
  std::string temporary_;
  Descriptor descriptor_;
};

void writeFileAtomically(const std::string &path, std::string_view contents);

/// Reads a UTF-8 file that a person wrote. Drops a byte-order mark and ends all lines with "\n".
std::string readTextFile(const std::string &path);

/// Writes everything or throws a RunError that names `path`.
void writeAll(const Descriptor &descriptor, const std::string &path, std::string_view data);

/// Makes the folder's entries survive a power cut.
void syncFolder(const std::string &path);

/// The C library's words for `errno`.
std::string systemError();

} // namespace dtc
