#include "runtime/data/parsers/tar.h"

#include "runtime/data/damage.h"

#include <charconv>

namespace dtc::data {
namespace {

constexpr int64_t kBlockBytes = 512;

std::string_view untilZero(std::string_view text) { return text.substr(0, text.find('\0')); }

/// Octal, or GNU's big-endian binary for large values. Negative if it is neither.
int64_t parseNumber(std::string_view field) {
  int64_t value = 0;
  if (field.front() == '\x80') {
    for (const char byte : field.substr(1)) {
      if (value >> 55 != 0)
        return -1;
      value = value << 8 | static_cast<uint8_t>(byte);
    }
    return value;
  }
  field.remove_prefix(std::min(field.find_first_not_of(' '), field.size()));
  const auto parsed = std::from_chars(field.data(), field.data() + field.size(), value, 8);
  return parsed.ec == std::errc() || field.starts_with('\0') ? value : -1;
}

bool hasRightChecksum(std::string_view header) {
  constexpr size_t kStart = 148, kBytes = 8;
  int64_t sum = 0;
  for (size_t i = 0; i < header.size(); ++i)
    sum += i >= kStart && i < kStart + kBytes ? ' ' : static_cast<uint8_t>(header[i]);
  return sum == parseNumber(header.substr(kStart, kBytes));
}

std::string nameIn(std::string_view header) {
  const std::string name(untilZero(header.substr(0, 100)));
  const std::string_view folder =
      untilZero(header.substr(257, 6)) == "ustar" ? untilZero(header.substr(345, 155)) : "";
  return folder.empty() ? name : fmt::format("{}/{}", folder, name);
}

/// What the headers before a member's own say about it.
struct Extension {
  std::optional<std::string> name;
  std::optional<int64_t> bytes;

  /// Records of the form "LENGTH KEY=VALUE\n". False if they are not.
  bool readPax(std::string_view records) {
    while (!records.empty()) {
      size_t length = 0;
      const char *space =
          std::from_chars(records.data(), records.data() + records.size(), length).ptr;
      const size_t start = space - records.data() + 1;
      if (length <= start || length > records.size())
        return false;
      const std::string_view record = records.substr(start, length - start - 1);
      if (record.starts_with("path="))
        name = record.substr(5);
      else if (record.starts_with("size="))
        std::from_chars(record.data() + 5, record.data() + record.size(), bytes.emplace(-1));
      records.remove_prefix(length);
    }
    return true;
  }
};

TarMember::Kind kindOf(char type) {
  if (type == '0' || type == '\0' || type == '7')
    return TarMember::Kind::File;
  return type == '1' || type == '2' ? TarMember::Kind::Link : TarMember::Kind::Other;
}

} // namespace

std::optional<TarMember> readTarMember(const Bytes &archive, int64_t offset) {
  constexpr int64_t kMaxExtensionBytes = 1 << 20;
  for (Extension extension;;) {
    if (archive.size() - offset < kBlockBytes)
      throw Damage("byte {}: the archive is truncated", archive.size());
    const std::string block = archive.read(offset, kBlockBytes);
    const std::string_view header = block;
    if (header.find_first_not_of('\0') == std::string_view::npos) {
      // The mark is two such blocks. One, with more behind it, is a header that was wiped.
      const int64_t rest = std::min(kBlockBytes, archive.size() - offset - kBlockBytes);
      if (archive.read(offset + kBlockBytes, rest).find_first_not_of('\0') == std::string::npos)
        return std::nullopt;
    }
    const char type = header[156];
    const bool extends = type == 'x' || type == 'L' || type == 'K';
    const int64_t stated = parseNumber(header.substr(124, 12));
    const int64_t bytes = extends ? stated : extension.bytes.value_or(stated);
    if (!hasRightChecksum(header) || bytes < 0 || (extends && bytes > kMaxExtensionBytes))
      throw Damage("byte {}: not a tar header; the archive is damaged", offset);
    const int64_t start = offset + kBlockBytes;
    const std::string name = extension.name.value_or(nameIn(header));
    if (bytes > archive.size() - start)
      throw Damage("byte {}: the archive is truncated inside '{}'", archive.size(), name);
    const int64_t end = start + (bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
    if (!extends)
      return TarMember{name, kindOf(type), start, bytes, end};
    if (type == 'L')
      extension.name = untilZero(archive.read(start, bytes));
    else if (type == 'x' && !extension.readPax(archive.read(start, bytes)))
      throw Damage("byte {}: not a pax header; the archive is damaged", start);
    offset = end;
  }
}

} // namespace dtc::data
