// Moves tensors a few MiB at a time, so that loading and saving add little to a rank's memory.
#pragma once

#include "formats/weights/stored_part.h"
#include "runtime/executor/executor.h"

namespace dtc {

/// Takes the next bytes of a row-major array.
using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// Sets this rank's part of a state, with zeros for padding.
void loadState(Executor &executor, const fb::StateT &state, const std::vector<StoredPart> &parts,
               PartReader &reader);

/// Gives this rank's elements of a state without their padding, as Shard::compact lays them out.
void streamState(const Executor &executor, const fb::StateT &state, ByteSink sink);

/// Gives all of a stored tensor, converted to the type of `spec`.
void streamStored(const std::vector<StoredPart> &parts, const TensorSpec &spec, PartReader &reader,
                  ByteSink sink);

} // namespace dtc
