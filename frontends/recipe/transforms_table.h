#pragma once

#include "frontends/recipe/data_options.h"
#include "frontends/recipe/table_reader.h"

namespace dtc {

/// Reads `transforms` and `eval_transforms` from the [data] table.
void readTransforms(TableReader &data, DataOptions &options);

} // namespace dtc
