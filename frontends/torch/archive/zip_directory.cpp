// The records and their fields are those of PKWARE's APPNOTE.TXT, section 4.3.
#include "frontends/torch/archive/zip_directory.h"

#include "support/error.h"

#include <algorithm>
#include <cstring>

namespace dtc::torch {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4", kDirectoryHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6", kEnd64 = "PK\6\6", kEnd64Locator = "PK\6\7";
constexpr int64_t kLocalHeaderBytes = 30, kDirectoryHeaderBytes = 46;
constexpr int64_t kEndBytes = 22, kEnd64Bytes = 56, kEnd64LocatorBytes = 20;
constexpr int64_t kLongestComment = 0xffff;
/// Stands for a number that the ZIP64 field holds.
constexpr int64_t kTooLarge = 0xffffffff;

class ZipReader {
public:
  explicit ZipReader(const InputFile &file) : file(file) {}

  std::map<std::string, ZipEntry> entries() const {
    const std::string directory = readDirectory();
    std::map<std::string, ZipEntry> result;
    for (std::string_view rest = directory; !rest.empty();) {
      require(rest.starts_with(kDirectoryHeader));
      const int64_t nameBytes = number(rest, 28, 2), extraBytes = number(rest, 30, 2);
      const int64_t length = kDirectoryHeaderBytes + nameBytes + extraBytes + number(rest, 32, 2);
      require(length <= std::ssize(rest));
      result[std::string(rest.substr(kDirectoryHeaderBytes, nameBytes))] =
          entry(rest, rest.substr(kDirectoryHeaderBytes + nameBytes, extraBytes));
      rest.remove_prefix(length);
    }
    return result;
  }

private:
  void require(bool holds) const {
    if (!holds)
      throw InputError("{}: the archive's directory is damaged; copy or export it again",
                       file.path());
  }

  int64_t number(std::string_view record, int64_t at, int64_t bytes) const {
    require(at + bytes <= std::ssize(record));
    int64_t value = 0;
    std::memcpy(&value, &record[at], bytes);
    require(value >= 0);
    return value;
  }

  void requireInFile(int64_t offset, int64_t bytes) const {
    require(offset <= file.size() && bytes <= file.size() - offset);
  }

  std::string read(int64_t offset, int64_t bytes) const {
    requireInFile(offset, bytes);
    return file.read(offset, bytes);
  }

  std::string readDirectory() const {
    const int64_t length = std::min(file.size(), kEnd64LocatorBytes + kEndBytes + kLongestComment);
    const std::string tail = read(file.size() - length, length);
    const size_t at = tail.rfind(kEnd);
    if (at == std::string::npos || tail.size() - at < kEndBytes)
      refuseEndless();
    if (at >= kEnd64LocatorBytes) {
      const std::string locator = tail.substr(at - kEnd64LocatorBytes);
      if (locator.starts_with(kEnd64Locator)) {
        const std::string end = read(number(locator, 8, 8), kEnd64Bytes);
        require(end.starts_with(kEnd64));
        return read(number(end, 48, 8), number(end, 40, 8));
      }
    }
    const std::string end = tail.substr(at);
    return read(number(end, 16, 4), number(end, 12, 4));
  }

  [[noreturn]] void refuseEndless() const {
    const std::string head = read(0, std::min(file.size(), std::ssize(kLocalHeader)));
    if (kLocalHeader.starts_with(head))
      throw InputError("{}: the archive is truncated: it ends after {} bytes, before its "
                       "directory; copy or export it again",
                       file.path(), file.size());
    throw InputError(
        "{}: this is {}; write the model with torch.export.save(torch.export.export(...), path)",
        file.path(),
        head.starts_with('\x80') ? "a pickle, which dtc never loads" : "not a .pt2 archive");
  }

  ZipEntry entry(std::string_view header, std::string_view extra) const {
    int64_t unpacked = number(header, 24, 4), stored = number(header, 20, 4);
    int64_t local = number(header, 42, 4);
    while (extra.size() >= 4 && number(extra, 0, 2) != 1)
      extra.remove_prefix(std::min(std::ssize(extra), 4 + number(extra, 2, 2)));
    int64_t at = 4;
    for (int64_t *field : {&unpacked, &stored, &local})
      if (*field == kTooLarge)
        *field = number(extra, std::exchange(at, at + 8), 8);

    const std::string start = read(local, kLocalHeaderBytes);
    require(start.starts_with(kLocalHeader));
    const int64_t offset = local + kLocalHeaderBytes + number(start, 26, 2) + number(start, 28, 2);
    requireInFile(offset, stored);
    return {.offset = offset,
            .bytes = stored,
            .crc = static_cast<uint32_t>(number(header, 16, 4)),
            .isCompressed = number(header, 10, 2) != 0};
  }

  const InputFile &file;
};

} // namespace

std::map<std::string, ZipEntry> readZipDirectory(const InputFile &file) {
  return ZipReader(file).entries();
}

} // namespace dtc::torch
