// Ranks that exchange bytes in host memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dtc {

/// Ends a wait for a rank that has failed. That rank has the message for the user.
class PeerFailed : public std::exception {
public:
  const char *what() const noexcept override { return "another rank failed"; }
};

/// All members make the same calls in the same order. Any of them may throw PeerFailed or
/// Stalled.
class Group {
public:
  /// What has arrived from each member, valid until the next exchange.
  using Parts = std::span<const std::byte *const>;

  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Where to put what the next exchange sends. It has the same size on all members, with room for
  /// at least one element of any type for each. Ask for it anew before each exchange.
  virtual std::span<std::byte> outbox() = 0;
  /// Sends the first `bytes` of the outbox, at most an equal share of it, to every member.
  virtual Parts allGather(int64_t bytes) = 0;
  /// Sends the ith `bytes` of the outbox to member i.
  virtual Parts allToAll(int64_t bytes) = 0;
  /// The members that give the same `color`, in their order here. It lives as long as this group.
  virtual Group &split(int color) = 0;
  /// Throws PeerFailed if a rank has. It is for waits elsewhere, and one member may call it alone.
  virtual void checkPeers() {}

  void barrier() { allGather(0); }
  /// Whether any member gives true.
  bool any(bool flag);
  /// Every member's `data`, which may have any size.
  std::vector<std::string> gather(std::string_view data);
};

/// The group of a rank that has no others.
class SoloGroup final : public Group {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::span<std::byte> outbox() override { return outbox_; }
  Parts allGather(int64_t /*bytes*/) override { return {&part_, 1}; }
  Parts allToAll(int64_t /*bytes*/) override { return {&part_, 1}; }
  Group &split(int /*color*/) override { return *this; }

private:
  std::vector<std::byte> outbox_ = std::vector<std::byte>(size_t{1} << 16);
  const std::byte *part_ = outbox_.data();
};

} // namespace dtc
