// First values of state that come from files: published weights, and an archive's own.
#pragma once

#include "runtime/checkpoint/stored_part.h"
#include "runtime/executor/executor.h"

#include <map>

namespace dtc {

enum class PiecesOf : unsigned char {
  AllState,
  /// For a run that takes the rest of its state from a checkpoint.
  Constants,
};

using PiecesByState = std::map<std::string, std::vector<fb::PieceT>>;

StoredPart storedPartOf(const fb::PieceT &piece);

/// Where the state's first value lies, with `replacements` in place of the plan's pieces. Empty if
/// `init` sets it.
std::vector<StoredPart> firstValueOf(const fb::StateT &state, const PiecesByState &replacements);

/// Reads this rank's part of the state that has pieces. Call it before the `init` program.
void loadPieces(Executor &executor, PiecesOf which = PiecesOf::AllState,
                const PiecesByState &replacements = {});

} // namespace dtc
