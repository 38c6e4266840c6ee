// NumPy's .npz: a zip archive with one .npy file for each array.
#pragma once

#include "support/tensor_spec.h"

#include <map>
#include <memory>

struct zip;

namespace dtc {

class NpzFile {
public:
  /// Reads the arrays' headers.
  explicit NpzFile(std::string path);

  /// The arrays of numbers. Unsigned ones of 16 bits and more get a signed type that holds them.
  std::map<std::string, TensorSpec> arrays() const;
  /// Unpacks an array in row-major order, and checks it against the archive's checksum.
  std::vector<std::byte> read(const std::string &name) const;

private:
  struct Array {
    TensorSpec spec;
    uint64_t entry = 0;
    int64_t headerBytes = 0;
    /// Of one element in the file.
    int64_t storedBytes = 0;
    bool isUnsigned = false;
    bool bigEndian = false;
    bool columnMajor = false;
  };

  std::optional<Array> readHeader(uint64_t entry, const std::string &name) const;

  std::string path_;
  std::unique_ptr<zip, void (*)(zip *)> archive_;
  std::map<std::string, Array> arrays_;
};

} // namespace dtc
