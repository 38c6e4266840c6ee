// Tar archives in the ustar, GNU and pax forms. Archive libraries only stream, whereas shuffling
// needs to start at any member.
#pragma once

#include "runtime/data/io/bytes.h"

namespace dtc::data {

struct TarMember {
  enum class Kind : uint8_t { File, Link, Other };

  std::string name;
  Kind kind = Kind::Other;
  /// Of its contents.
  int64_t offset = 0;
  int64_t bytes = 0;
  /// Where the next member's headers start.
  int64_t end = 0;
};

/// The member whose headers start at `offset`. Empty at the mark that ends the archive. Throws
/// Damage that names the byte.
std::optional<TarMember> readTarMember(const Bytes &archive, int64_t offset);

} // namespace dtc::data
