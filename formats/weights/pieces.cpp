#include "formats/weights/pieces.h"

#include "support/error.h"

#include <algorithm>

namespace dtc {

std::vector<StoredPart> firstValueOf(const fb::StateT &state, const PiecesByState &replacements) {
  std::vector<StoredPart> parts;
  if (auto found = replacements.find(state.tensor->name); found != replacements.end()) {
    std::ranges::transform(found->second, std::back_inserter(parts), storedPartOf);
    return parts;
  }
  for (const auto &piece : state.pieces) {
    if (const int64_t bytes = InputFile(piece->path).size(); bytes != piece->file_bytes)
      throw InputError("{}: tensor '{}': the file has {} bytes, but had {} when the plan was "
                       "compiled; restore it or compile again",
                       piece->path, state.tensor->name, bytes, piece->file_bytes);
    parts.push_back(storedPartOf(*piece));
  }
  return parts;
}

StoredPart storedPartOf(const fb::PieceT &piece) {
  return {piece.path, piece.file_offset, toDType(piece.dtype), Shard::box(piece.start, piece.shape),
          piece.strides};
}

} // namespace dtc
