#pragma once

#include "formats/recipe/data_options.h"
#include "formats/recipe/table_reader.h"

namespace dtc {

/// Reads `transforms` and `eval_transforms` from the [data] table.
void readTransforms(TableReader &data, DataOptions &options);

} // namespace dtc
