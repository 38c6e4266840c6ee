#pragma once

#include <nccl.h>

#include <array>
#include <atomic>
#include <memory>
#include <span>

namespace cudasim {

/// A queue of bytes from one process to another, in shared memory that starts as zeros.
class Pipe {
public:
  /// These move as much as they can, and return how much that was.
  size_t write(std::span<const std::byte> bytes);
  size_t read(std::span<std::byte> bytes);

private:
  static constexpr size_t kBytes = 256 << 10;
  alignas(64) std::atomic<uint64_t> written;
  alignas(64) std::atomic<uint64_t> consumed;
  std::array<std::byte, kBytes> ring;
};

/// The processes of a communicator, and the pipes between them. They share an anonymous file,
/// which they open through the process that made the id, so nothing outlives them.
class Clique {
public:
  /// A send ends only when its receiver has said that it is ready.
  enum Channel { Collectives, Sends, Receipts, kChannels };

  static ncclUniqueId newId();
  /// Blocks until all ranks have joined.
  Clique(const ncclUniqueId &id, int size, int rank, int device);
  ~Clique() { leave(); }

  Pipe &pipe(int from, int to, Channel channel) const;
  void leave();
  /// Whether the rank has destroyed or aborted its communicator, or its process has ended.
  bool hasLeft(int peer) const;

  const int size, rank;

private:
  struct Member;
  Member &member(int index) const;

  std::shared_ptr<std::byte> shared;
};

} // namespace cudasim
