// Frozen weights, which checkpoints refer to by checksum instead of holding them again and again.
#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/pieces.h"

namespace dtc {

/// For the plan's frozen weights that come from files; none if they are too small to be worth the
/// dependence. Every rank calls this, and they share the reading.
References referToFrozenWeights(const Executor &executor, const PiecesByState &replacements);

/// Whether the files hold what was referred to.
bool isIntact(const Reference &reference);

/// Throws an InputError unless the files still hold what was referred to. The ranks share the
/// reading. `remedy` ends the message.
void verifyReferences(const References &references, Group &ranks, std::string_view remedy);

} // namespace dtc
