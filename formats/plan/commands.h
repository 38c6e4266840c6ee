// What a single command consists of: its buffers, its event and its body.
#pragma once

#include "formats/plan/plan_generated.h"
#include "support/function_ref.h"

namespace dtc {

using Commands = std::vector<std::unique_ptr<fb::CommandT>>;

inline fb::Buffer toBuffer(const fb::Span &span) { return {span.offset(), span.bytes(), 0}; }
/// The buffer must lie in no slot.
inline fb::Span toSpan(const fb::Buffer &buffer) { return {buffer.offset(), buffer.bytes()}; }

/// Whether two buffers of the same slot share a byte.
inline bool overlap(const fb::Buffer &a, const fb::Buffer &b) {
  return a.offset() < b.offset() + b.bytes() && b.offset() < a.offset() + a.bytes();
}

/// Whether the command is a Launch, a Copy, a SwapIn, a SwapOut or a Collective.
bool doesWork(const fb::CommandT &command);

/// The body of a Repeat or an If, and otherwise null.
Commands *bodyOf(fb::CommandT &command);
const Commands *bodyOf(const fb::CommandT &command);

/// The event of a Signal or a Wait, and otherwise null.
int *eventOf(fb::CommandT &command);

struct BufferUse {
  bool isWritten = false;
  /// The buffer lies in offload memory.
  bool isOffloaded = false;
};

/// Visits the command's own buffers, always in the same order. Those in its body do not count.
void forEachBuffer(const fb::CommandT &command,
                   FunctionRef<void(const fb::Buffer &, BufferUse)> visit);
void forEachMutableBuffer(fb::CommandT &command, FunctionRef<void(fb::Buffer &, BufferUse)> visit);

} // namespace dtc
