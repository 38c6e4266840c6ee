// NumPy's .npy: a header that is a Python dictionary, and the elements.
#pragma once

#include "runtime/data/io/stored_array.h"

namespace dtc::data {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads the header. Empty for an array of anything but numbers, such as strings or pickles.
std::optional<StoredArray> parseNpy(const std::shared_ptr<const Bytes> &bytes);

} // namespace dtc::data
