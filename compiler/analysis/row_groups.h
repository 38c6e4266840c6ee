#pragma once

#include "dialects/graph/graph.h"

namespace dtc {

/// The size of the groups into which the model reshapes its `rows` rows, as in [rows / size, size,
/// ...]; 1 if it has none. Of several sizes, this is the least common multiple.
int64_t rowGroupSize(graph::ProgramOp program, int64_t rows);

} // namespace dtc
