// Both dtc-run and the MPI plugin have this.
#pragma once

#include "runtime/comm/group.h"
#include "runtime/comm/timeout.h"
#include "support/function_ref.h"

#include <optional>

namespace dtc {

/// The size of each member's outbox in a group of `ranks`.
int64_t outboxBytesFor(int ranks);

/// Outboxes in memory that the ranks of one host share, so that an exchange is a barrier and no
/// copy. Each rank has two and uses them in turn: it may fill the next while others read the last.
class SharedWindow {
public:
  static constexpr int64_t kAlignment = 64;
  /// What each of `ranks` needs. It is a multiple of kAlignment.
  static int64_t blockBytes(int ranks);

  /// `blocks` has the memory of each rank, aligned and full of zeros. `hasOwnCore` says whether a
  /// wait may keep its core for a moment, which is quicker than sleeping.
  SharedWindow(int rank, std::vector<std::byte *> blocks, bool hasOwnCore);

  std::span<std::byte> outbox() const;
  /// Waits until all ranks have filled their outboxes, and returns what lies at `offset` in each.
  /// Nothing if `interrupted(waited)`.
  std::optional<Group::Parts> exchange(int64_t offset,
                                       FunctionRef<bool(Seconds waited)> interrupted);

private:
  struct Barrier;

  std::byte *outboxOf(int rank, uint32_t round) const;
  bool awaitAll(FunctionRef<bool(Seconds waited)> interrupted);

  int rank_;
  /// Each is room for a Barrier, of which only the first rank's is used, and two outboxes.
  std::vector<std::byte *> blocks_;
  int64_t outboxBytes_;
  Seconds spin_;
  std::vector<const std::byte *> parts_;
  uint32_t round_ = 0;
};

} // namespace dtc
