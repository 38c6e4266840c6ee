// Goes through a tensor a few MiB at a time, so that no more of it is in memory at once.
#pragma once

#include "formats/weights/stored_part.h"
#include "support/function_ref.h"

#include <span>

namespace dtc {

/// Gets a contiguous part of a local array, and the byte at which it starts in that array.
using BlockVisitor = FunctionRef<void(const Shard &block, int64_t offset)>;
/// Takes the next bytes of a row-major array.
using ByteSink = FunctionRef<void(std::span<const std::byte>)>;

/// Visits the local array of `shard` in order.
void forEachBlock(const Shard &shard, DType dtype, BlockVisitor visit);

/// Gives all of a stored tensor, converted to the type of `spec`.
void streamStored(const std::vector<StoredPart> &parts, const TensorSpec &spec, PartReader &reader,
                  ByteSink sink);

} // namespace dtc
