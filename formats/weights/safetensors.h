// The safetensors format: the length of a JSON header, the header, and then all tensors' bytes.
#pragma once

#include "support/checksum.h"
#include "support/file.h"
#include "support/tensor_spec.h"

#include <map>

namespace dtc {

/// A dense, row-major tensor in a file.
struct StoredTensor {
  TensorSpec spec;
  /// In bytes from the start of the file.
  int64_t offset = 0;
  /// If so, `spec` has the signed type of the same width. U8 is a type of its own.
  bool isUnsigned = false;
};

/// Lists the file's tensors by name. Throws an InputError unless they fill it exactly, or
/// for U16, U32 and U64 unless the caller `takesUnsigned`.
std::map<std::string, StoredTensor> readSafetensorsHeader(const InputFile &file,
                                                          bool takesUnsigned = false);

/// Writes a file atomically, without holding its tensors in memory.
class SafetensorsWriter {
public:
  using Entry = std::pair<std::string, TensorSpec>;

  /// All that comes before the tensors' bytes.
  static std::string headerOf(const std::vector<Entry> &tensors);

  SafetensorsWriter(const std::string &path, const std::vector<Entry> &tensors);

  /// Adds the next bytes of the tensors, in the order in which they were listed.
  void write(const void *data, int64_t bytes);
  /// Puts the file in place. All bytes must have been written.
  void commit();

  int64_t fileBytes() const { return fileBytes_; }
  /// Of the file's bytes so far.
  uint64_t checksum() const { return checksum_.value(); }

private:
  AtomicFile file_;
  Checksum checksum_;
  int64_t fileBytes_ = 0;
  int64_t written_ = 0;
};

} // namespace dtc
