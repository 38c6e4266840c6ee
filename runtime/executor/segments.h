// Cuts a list of commands into the pieces that the host issues one at a time.
#pragma once

#include "formats/plan/shard.h"

#include <optional>
#include <span>

namespace dtc {

using Commands = std::span<const std::unique_ptr<fb::CommandT>>;

struct Segment {
  /// One Repeat or one If; or other commands, which a device may replay as a whole; or none.
  Commands commands;
  /// The conditions of later segments that have their values once this one has run.
  std::vector<fb::Span> settled;
};

/// Where the limit of a Repeat or the predicate of an If lies, if the host has to read it.
std::optional<fb::Span> conditionOf(const fb::CommandT &command);

/// With `readsEarly`, a segment also ends after the command that writes a condition. For the
/// commands `limit, forward, Repeat, backward` that gives four segments, of which the first settles
/// the limit. Without it there are three, and `limit, forward` settles it.
std::vector<Segment> segmentsOf(Commands commands, const Mesh &mesh, bool readsEarly);

} // namespace dtc
