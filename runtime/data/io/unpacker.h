#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct archive;
struct gzFile_s;

namespace dtc::data {

/// Reads a file from start to end, and undoes gzip, xz, bzip2 or zstd if its first bytes show one.
class Unpacker {
public:
  explicit Unpacker(std::string path);
  Unpacker(const Unpacker &) = delete;
  Unpacker &operator=(const Unpacker &) = delete;

  bool isPacked() const;
  /// Gives `count` bytes, or fewer at the end. Throws an InputError if the file is damaged.
  int64_t read(char *target, int64_t count);

private:
  int64_t supply(const void **block);
  [[noreturn]] void refuse() const;

  std::string path_;
  /// libarchive does not verify gzip's checksum, so zlib reads the file and passes it on.
  std::unique_ptr<gzFile_s, int (*)(gzFile_s *)> file_;
  std::vector<char> block_;
  std::unique_ptr<archive, int (*)(archive *)> archive_;
  bool isEmpty_ = false;
};

} // namespace dtc::data
