// Where in files the first values of state lie.
#pragma once

#include "formats/weights/stored_part.h"

#include <map>

namespace dtc {

using PiecesByState = std::map<std::string, std::vector<fb::PieceT>>;

StoredPart storedPartOf(const fb::PieceT &piece);

/// Where the state's first value lies, with `replacements` in place of the plan's pieces. Empty if
/// `init` sets it.
std::vector<StoredPart> firstValueOf(const fb::StateT &state, const PiecesByState &replacements);

} // namespace dtc
