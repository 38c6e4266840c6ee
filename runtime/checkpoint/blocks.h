// Moves state a few MiB at a time, so that loading and saving add little to a rank's memory.
#pragma once

#include "formats/weights/blocks.h"
#include "runtime/executor/executor.h"

namespace dtc {

/// Sets this rank's part of a state, with zeros for padding.
void loadState(Executor &executor, const fb::StateT &state, const std::vector<StoredPart> &parts,
               PartReader &reader);

/// Gives this rank's elements of a state without their padding, as Shard::compact lays them out.
void streamState(const Executor &executor, const fb::StateT &state, ByteSink sink);

} // namespace dtc
