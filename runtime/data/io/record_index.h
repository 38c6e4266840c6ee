#pragma once

#include "runtime/data/damage.h"
#include "runtime/data/io/bytes.h"

#include <functional>
#include <memory>
#include <vector>

namespace dtc::data {

/// Where each record of a list of files lies, so that they can be read in any order.
class RecordIndex {
public:
  struct Range {
    int64_t offset = 0;
    int64_t bytes = 0;
  };
  struct Record : Range {
    const Bytes *file = nullptr;
    /// Within its file, from 0.
    int64_t number = 0;
  };
  using Add = std::function<void(Range)>;
  /// Lists a file's records in order. Damage that it throws hides the rest of the file.
  using Scan = std::function<void(const Bytes &file, const Add &add)>;

  /// `damaged` gets the damage of each file in order, and throws it or returns. With `unpacks`,
  /// compressed files are unpacked into a spool, and offsets count there.
  RecordIndex(const std::vector<std::string> &paths, const Scan &scan,
              const std::function<void(const Damage &)> &damaged, bool unpacks = false);

  int64_t size() const { return ranges_.size() / static_cast<int64_t>(sizeof(Range)); }
  Record operator[](int64_t index) const;

private:
  /// One for all the compressed files, which could else use up the descriptors.
  Spool unpacked_;
  std::vector<std::unique_ptr<Bytes>> files_;
  /// The index of each file's first record.
  std::vector<int64_t> firsts_;
  Spool ranges_;
};

} // namespace dtc::data
