#pragma once

#include "llvm/ADT/StringRef.h"

namespace dtc::graph {

/// A string attribute of an evaluation program: "file:line:column" of an op that moves values
/// between the rows of a batch. It becomes `mixes_rows` in the plan.
inline constexpr llvm::StringLiteral kMixesRows = "mixes_rows";

} // namespace dtc::graph
