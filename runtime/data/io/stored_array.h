#pragma once

#include "runtime/data/io/bytes.h"
#include "support/tensor_spec.h"

#include <memory>

namespace dtc::data {

/// A dense array somewhere in a range of bytes.
struct StoredArray {
  std::shared_ptr<const Bytes> bytes;
  int64_t offset = 0;
  /// As it is read. Unsigned numbers of 16 bits and more get a signed type that holds them.
  TensorSpec spec;
  /// Of one element as it is stored.
  int64_t elementBytes = bytesOf(spec.dtype);
  bool isUnsigned = false;
  bool bigEndian = false;
  bool columnMajor = false;

  /// Reads `count` elements from the `first`, in the order in which they are stored.
  void read(int64_t first, int64_t count, std::byte *target) const;
  /// The same array in row-major order, which takes a copy in a spool if it is not.
  StoredArray rowMajor() const;
};

} // namespace dtc::data
