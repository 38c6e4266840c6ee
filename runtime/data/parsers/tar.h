// Uncompressed tar archives, through libarchive. Reading can start at any member, as shuffling
// needs.
#pragma once

#include "runtime/data/io/bytes.h"

#include <memory>

struct archive;

namespace dtc::data {

struct TarMember {
  enum class Kind : uint8_t { File, Link, Other };

  std::string name;
  Kind kind = Kind::Other;
  /// Where its headers start.
  int64_t offset = 0;
  /// Of its contents.
  int64_t bytes = 0;
};

/// Everything here throws Damage that names the byte.
class TarReader {
public:
  /// `offset` is that of a member.
  explicit TarReader(const Bytes &file, int64_t offset = 0);
  TarReader(const TarReader &) = delete;
  TarReader &operator=(const TarReader &) = delete;

  /// Empty at the end of the archive.
  std::optional<TarMember> next();
  /// Of the member that `next` gave last.
  std::string contents(const TarMember &member);

private:
  int64_t supply(const void **block);
  void requireEnd(int64_t offset) const;
  [[noreturn]] void refuse(int64_t offset) const;

  const Bytes &file_;
  int64_t start_;
  /// How far libarchive has been given the file, and how much it gets at once.
  int64_t supplied_;
  int64_t blockBytes_ = 2048;
  std::string block_;
  /// What reading the file threw, which must not pass through libarchive.
  std::exception_ptr failure_;
  std::unique_ptr<archive, int (*)(archive *)> archive_;
};

} // namespace dtc::data
