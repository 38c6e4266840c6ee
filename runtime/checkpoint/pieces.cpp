#include "runtime/checkpoint/pieces.h"

#include "runtime/checkpoint/blocks.h"

namespace dtc {

void loadPieces(Executor &executor, PiecesOf which, const PiecesByState &replacements) {
  PartReader reader;
  for (const auto &state : executor.plan().state) {
    if (which == PiecesOf::Constants && state->role != fb::Role::Constant)
      continue;
    if (const std::vector<StoredPart> parts = firstValueOf(*state, replacements); !parts.empty())
      loadState(executor, *state, parts, reader);
  }
}

} // namespace dtc
