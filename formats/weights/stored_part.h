// Reads a part of a tensor out of parts that are stored in files and cut in any other way.
#pragma once

#include "formats/plan/shard.h"
#include "support/file.h"

#include <optional>

namespace dtc {

struct StoredPart {
  std::string path;
  /// Where the part's first element lies in the file, in bytes.
  int64_t offset = 0;
  DType dtype = DType::F32;
  Shard shard;
  /// In elements.
  std::vector<int64_t> strides;
};

/// Reads little more of a file than it is asked for, and only opens those that it needs.
class PartReader {
public:
  /// Fills `target`, a row-major array of `dtype` that holds `wanted`.
  void read(const std::vector<StoredPart> &parts, const Shard &wanted, DType dtype,
            std::byte *target);

private:
  /// The file's bytes from `offset`, valid until the next call.
  const std::byte *view(const std::string &path, int64_t offset, int64_t bytes);

  std::optional<InputFile> file_;
  int64_t windowOffset_ = 0;
  std::vector<std::byte> window_;
};

} // namespace dtc
