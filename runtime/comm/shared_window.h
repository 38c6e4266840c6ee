// Part of the MPI plugin.
#pragma once

#include "runtime/comm/timeout.h"
#include "support/function_ref.h"

#include <cstddef>
#include <cstdint>
#include <mpi.h>
#include <optional>
#include <span>
#include <vector>

namespace dtc {

/// Outboxes in memory that the ranks of one host share, so that an exchange is a barrier and no
/// copy. Each rank has two and uses them in turn: it may fill the next while others read the last.
class SharedWindow {
public:
  /// All ranks must call this. Empty on all of them unless they share a host that has the room.
  static std::optional<SharedWindow> open(MPI_Comm ranks, int64_t outboxBytes);

  std::span<std::byte> outbox() const;
  /// Waits until all ranks have filled their outboxes. Returns false if `interrupted(waited)`.
  bool publish(FunctionRef<bool(Seconds waited)> interrupted);
  /// The outbox that `rank` published last.
  const std::byte *published(int rank) const { return outboxOf(rank, round_ - 1); }

private:
  struct Barrier;

  std::byte *outboxOf(int rank, uint32_t round) const {
    return outboxes_[rank] + round % 2 * outboxBytes_;
  }

  int rank_ = 0;
  int64_t outboxBytes_ = 0;
  std::vector<std::byte *> outboxes_;
  Barrier *barrier_ = nullptr;
  /// How long a wait may keep its core.
  Seconds spin_{};
  uint32_t round_ = 0;
};

} // namespace dtc
