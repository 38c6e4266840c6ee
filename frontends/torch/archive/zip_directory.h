// Where each entry of a zip file lies. libzip hides these offsets, and ranks need them to read
// their shards of the weights in place.
#pragma once

#include "support/file.h"

#include <map>

namespace dtc::torch {

struct ZipEntry {
  /// Of the entry's data in the file.
  int64_t offset = 0;
  int64_t bytes = 0;
  uint32_t crc = 0;
  bool isCompressed = false;
};

/// Throws an InputError unless the file is a whole zip archive.
std::map<std::string, ZipEntry> readZipDirectory(const InputFile &file);

} // namespace dtc::torch
