// Python's pickles, protocols 2 to 5, read as a description: nothing is imported or called.
#pragma once

#include "runtime/data/io/bytes.h"

#include <vector>

namespace dtc::data {

/// The objects of a pickle as a graph, which may have cycles. Strings stay where they are.
class Pickle {
public:
  enum class Kind : uint8_t {
    /// None, a float, a class or a function.
    Other,
    /// Booleans too.
    Integer,
    /// Python 2's strings too.
    Binary,
    /// In UTF-8.
    Text,
    /// Tuples too.
    List,
    /// Keys and values in turn.
    Dictionary,
    /// What a call would make: the callable, its arguments, and any state that is set afterwards.
    Call,
  };
  struct Object {
    Kind kind = Kind::Other;
    /// An integer's value, or where a string starts.
    int64_t value = 0;
    /// Of a string.
    int64_t bytes = 0;
    std::vector<uint32_t> items;
  };

  /// Throws an InputError that names the byte. `bytes` outlives the pickle.
  explicit Pickle(const Bytes &bytes);

  const Object &root() const { return objects_[root_]; }
  /// Null if `object` is null or has no such item.
  const Object *item(const Object *object, size_t index) const;
  /// A string of modest length, or else "".
  std::string text(const Object *object) const;

private:
  const Bytes &bytes_;
  std::vector<Object> objects_;
  uint32_t root_ = 0;
};

} // namespace dtc::data
