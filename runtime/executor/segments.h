// Cuts a list of commands into the pieces that the host issues one at a time.
#pragma once

#include "formats/plan/inlined_program.h"

#include <span>

namespace dtc {

using CommandRange = std::span<const std::unique_ptr<fb::CommandT>>;

struct Segment {
  /// May be empty.
  CommandRange commands;
  /// It is one If, or one Repeat whose iterations the host starts one by one. Otherwise a device
  /// may replay the segment as a whole, with its loops unrolled.
  bool needsHost = false;
  /// The conditions of later segments that have their values once this one has run.
  std::vector<const fb::Buffer *> settled;
};

/// The limit of a Repeat or the predicate of an If, if the host has to read it. Otherwise null.
const fb::Buffer *conditionOf(const fb::CommandT &command);

/// `commands` are those of `program`, or of a body in it.
///
/// With `readsEarly`, a segment also ends after the command that writes a condition. For the
/// commands `limit, forward, Repeat, backward` that gives four segments, of which the first settles
/// the limit. Without it there are three, and `limit, forward` settles it.
std::vector<Segment> segmentsOf(const Commands &commands, const InlinedProgram &program,
                                bool readsEarly);

} // namespace dtc
