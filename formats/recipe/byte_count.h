#pragma once

#include "formats/recipe/table_reader.h"

namespace dtc {

/// A whole number of bytes, or a string with a unit such as "16GiB" or "1.5 GB".
std::optional<int64_t> readBytes(TableReader &table, const std::string &key);

} // namespace dtc
