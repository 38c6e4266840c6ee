// First values of state that come from files: published weights, and an archive's own.
#pragma once

#include "formats/weights/pieces.h"
#include "runtime/executor/executor.h"

namespace dtc {

enum class PiecesOf : unsigned char {
  AllState,
  /// For a run that takes the rest of its state from a checkpoint.
  Constants,
};

/// Reads this rank's part of the state that has pieces. Call it before the `init` program.
void loadPieces(Executor &executor, PiecesOf which = PiecesOf::AllState,
                const PiecesByState &replacements = {});

} // namespace dtc
