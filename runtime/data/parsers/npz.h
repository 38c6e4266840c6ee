// NumPy's .npz: a zip archive with one .npy file for each array.
#pragma once

#include "runtime/data/io/stored_array.h"

#include <map>

namespace dtc::data {

/// Reads the headers of the arrays of numbers. Their elements need `unpackNpzArray` first.
std::map<std::string, StoredArray> listNpzArrays(const std::string &path);

/// Makes an array readable in any order: a compressed one moves to a spool. It is checked against
/// the archive's checksum, unless it is stored as it is and too large to read before each run.
/// An array that is not from `listNpzArrays` stays as it is.
void unpackNpzArray(StoredArray &array);

} // namespace dtc::data
