// Data sets: numbered examples, each with the same named fields.
#pragma once

#include "runtime/data/record.h"

#include <functional>
#include <set>

namespace dtc::data {

/// The type and shape of each field in one example.
using Fields = std::map<std::string, TensorSpec>;

/// One format's reader. Constructing it reads no more than its description needs, which for most
/// formats is nothing.
class Dataset {
public:
  struct Images {
    int channels = 3;
    /// Absent if each has its own, as files that need decoding do.
    std::optional<Extent> size;
  };
  struct Description {
    Fields fields;
    /// Whether examples have a picture besides, which becomes the field "image".
    std::optional<Images> images;
  };
  using TextVisitor = std::function<void(std::string_view)>;

  virtual ~Dataset() = default;

  virtual const Description &description() const = 0;

  /// Finds the examples and readies the `wanted` fields, which may mean indexing or unpacking
  /// files. Returns the number of examples. It may be called again, for other fields.
  virtual int64_t prepare(const std::set<std::string> &wanted) = 0;
  /// Reads the prepared fields of an example, on any thread. Throws Damage with only the cause.
  virtual void read(int64_t row, Record &record) const = 0;
  /// The file and the position of an example's field, for messages.
  virtual std::string placeOf(int64_t row, const std::string &field) const = 0;

  /// Visits all the words that the examples have, in lines that may be cut anywhere between calls.
  virtual void visitText(const TextVisitor & /*visit*/) {}
  /// The names that the files give the labels, in order.
  virtual std::vector<std::string> classNames() { return {}; }
};

} // namespace dtc::data
