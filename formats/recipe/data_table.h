#pragma once

#include "formats/recipe/table_reader.h"

namespace dtc {

/// Reads the recipe's [data] table. Relative paths start from `folder`.
void readData(TableReader table, const std::filesystem::path &folder, std::string_view target,
              Recipe::Data &data);

} // namespace dtc
