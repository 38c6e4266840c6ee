#include "formats/plan/commands.h"

#include <utility>

namespace dtc {

bool doesWork(const fb::CommandT &command) {
  using enum fb::Action;
  const fb::Action type = command.action.type;
  return type == Launch || type == Copy || type == SwapIn || type == SwapOut || type == Collective;
}

const Commands *bodyOf(const fb::CommandT &command) {
  if (const auto *repeat = command.action.AsRepeat())
    return &repeat->body;
  const auto *branch = command.action.AsIf();
  return branch ? &branch->body : nullptr;
}

Commands *bodyOf(fb::CommandT &command) {
  return const_cast<Commands *>(bodyOf(std::as_const(command)));
}

int *eventOf(fb::CommandT &command) {
  if (auto *signal = command.action.AsSignal())
    return &signal->event;
  auto *wait = command.action.AsWait();
  return wait ? &wait->event : nullptr;
}

void forEachBuffer(const fb::CommandT &command,
                   FunctionRef<void(const fb::Buffer &, BufferUse)> visit) {
  constexpr BufferUse kRead{}, kWritten{.isWritten = true};
  const fb::ActionUnion &action = command.action;
  if (const auto *launch = action.AsLaunch()) {
    for (const auto &invocation : launch->invocations) {
      int64_t inputs = std::ssize(invocation->buffers) - launch->outputs;
      for (const fb::Buffer &buffer : invocation->buffers)
        visit(buffer, inputs-- > 0 ? kRead : kWritten);
    }
  } else if (const auto *copy = action.AsCopy()) {
    visit(copy->source, kRead);
    visit(copy->target, kWritten);
  } else if (const auto *swapIn = action.AsSwapIn()) {
    visit(swapIn->source, {.isOffloaded = true});
    visit(swapIn->target, kWritten);
  } else if (const auto *swapOut = action.AsSwapOut()) {
    visit(swapOut->source, kRead);
    visit(swapOut->target, {.isWritten = true, .isOffloaded = true});
  } else if (const auto *collective = action.AsCollective()) {
    for (const fb::Transfer &transfer : collective->transfers) {
      visit(transfer.source(), kRead);
      visit(transfer.target(), kWritten);
    }
  } else if (const auto *repeat = action.AsRepeat()) {
    if (repeat->counter)
      visit(*repeat->counter, kWritten);
    if (repeat->limit)
      visit(*repeat->limit, kRead);
  } else if (const auto *branch = action.AsIf()) {
    visit(branch->predicate, kRead);
  }
}

void forEachMutableBuffer(fb::CommandT &command, FunctionRef<void(fb::Buffer &, BufferUse)> visit) {
  forEachBuffer(command, [&](const fb::Buffer &buffer, BufferUse use) {
    visit(const_cast<fb::Buffer &>(buffer), use);
  });
}

} // namespace dtc
