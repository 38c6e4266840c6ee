// Data sets: numbered examples, each with the same named fields.
#pragma once

#include "support/tensor_spec.h"

#include <cstddef>
#include <map>
#include <memory>

namespace dtc {

struct DataDescription {
  /// The type and shape of each field in one example.
  std::map<std::string, TensorSpec> fields;
  int64_t rows = 0;
};

/// One format's reader. It reads the files' headers when opened, and examples when asked.
class Dataset {
public:
  virtual ~Dataset() = default;

  virtual const DataDescription &description() const = 0;
  /// The file that holds `field`, for messages.
  virtual const std::string &fileOf(const std::string &field) const = 0;
  /// Readies `field` for reading, which may mean unpacking it. Damage shows here at the latest.
  virtual void prepare(const std::string &field) = 0;
  /// Copies a prepared field of one example, in the type that the description states.
  virtual void read(const std::string &field, int64_t row, std::byte *target) const = 0;
};

/// Opens `path` as `format`, the recipe's `data.format`. Throws an InputError for an unknown format
/// and for a file that is missing, truncated, damaged or empty.
std::unique_ptr<Dataset> openDataset(const std::string &format, const std::string &path);

/// What a data set holds, from its headers alone.
inline DataDescription describeData(const std::string &format, const std::string &path) {
  return openDataset(format, path)->description();
}

} // namespace dtc
