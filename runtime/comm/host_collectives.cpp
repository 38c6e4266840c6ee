#include "runtime/comm/host_collectives.h"

#include "runtime/comm/reduce.h"

#include <cstring>

namespace dtc {
namespace {

using Kind = fb::CollectiveKind;

/// Up to this size, the second exchange of an all-reduce costs more than it saves.
constexpr int64_t kSmallAllReduceBytes = int64_t{16} << 10;

/// What one round carries of one transfer. All members count bytes.
struct Slice {
  std::byte *source;
  std::byte *target;
  /// From one rank's part of the transfer to the next one's, on the side that has several.
  int64_t pitch;
  /// Where the slice lies in a message.
  int64_t packed;
  int64_t bytes;
};

/// One collective. A round's message is its slices, end to end.
class Exchange {
public:
  Exchange(const fb::CollectiveT &collective, Group &group)
      : collective_(collective), group_(group), ranks_(group.size()),
        elementBytes_(bytesOf(toDType(collective.dtype))) {}

  void run(std::byte *arena) {
    const int64_t share = std::ssize(group_.outbox()) / ranks_ / elementBytes_ * elementBytes_;
    // Between two ranks, gathering everything moves no more bytes than scattering first.
    const bool scatters = collective_.kind == Kind::AllReduce && ranks_ > 2;
    const int64_t capacity = scatters ? share * ranks_ : share;
    for (const fb::Transfer &transfer : collective_.transfers) {
      const int64_t total = transfer.count() * elementBytes_;
      for (int64_t done = 0; done < total;) {
        const int64_t bytes = std::min(total - done, capacity - bytes_);
        slices_.push_back({arena + transfer.source().offset() + done,
                           arena + transfer.target().offset() + done, total, bytes_, bytes});
        done += bytes;
        bytes_ += bytes;
        if (bytes_ == capacity)
          flush(scatters, share);
      }
    }
    if (bytes_ > 0)
      flush(scatters, share);
  }

private:
  void flush(bool mayScatter, int64_t share) {
    switch (collective_.kind) {
    case Kind::AllReduce:
      pack(1);
      if (mayScatter && bytes_ > std::min(share, kSmallAllReduceBytes))
        allReduceInTwoExchanges();
      else
        reduce(group_.allGather(bytes_));
      break;
    case Kind::AllGather:
      pack(1);
      unpack(group_.allGather(bytes_));
      break;
    case Kind::ReduceScatter:
      reduceScatter();
      break;
    case Kind::AllToAll:
      pack(ranks_);
      unpack(group_.allToAll(bytes_));
      break;
    }
    slices_.clear();
    bytes_ = 0;
  }

  void pack(int64_t messages, int64_t leftOut = -1) {
    std::byte *outbox = group_.outbox().data();
    for (int64_t i = 0; i < messages; ++i)
      if (i != leftOut)
        for (const Slice &slice : slices_)
          std::memcpy(outbox + i * bytes_ + slice.packed, slice.source + i * slice.pitch,
                      slice.bytes);
  }

  /// This rank's own term is read where it lies.
  void reduceScatter() {
    const int own = group_.rank();
    pack(ranks_, own);
    const Group::Parts parts = group_.allToAll(bytes_);
    terms_.resize(ranks_);
    for (const Slice &slice : slices_) {
      for (int64_t i = 0; i < ranks_; ++i)
        terms_[i] = i == own ? slice.source + own * slice.pitch : parts[i] + slice.packed;
      reduceParts(collective_.dtype, collective_.reduction, terms_, 0, slice.bytes / elementBytes_,
                  slice.target);
    }
  }

  void unpack(Group::Parts parts) {
    for (int64_t i = 0; i < ranks_; ++i)
      for (const Slice &slice : slices_)
        std::memcpy(slice.target + i * slice.pitch, parts[i] + slice.packed, slice.bytes);
  }

  void reduce(Group::Parts parts) {
    for (const Slice &slice : slices_)
      reduceParts(collective_.dtype, collective_.reduction, parts, slice.packed,
                  slice.bytes / elementBytes_, slice.target);
  }

  /// Each rank reduces an equal piece of the packed message, and then all gather the pieces.
  void allReduceInTwoExchanges() {
    const int64_t count = (bytes_ / elementBytes_ + ranks_ - 1) / ranks_;
    const int64_t piece = count * elementBytes_;
    const Group::Parts mine = group_.allToAll(piece);
    reduceParts(collective_.dtype, collective_.reduction, mine, 0, count, group_.outbox().data());
    const Group::Parts pieces = group_.allGather(piece);
    for (const Slice &slice : slices_)
      for (int64_t done = 0; done < slice.bytes;) {
        const int64_t at = slice.packed + done;
        const int64_t bytes = std::min(slice.bytes - done, piece - at % piece);
        std::memcpy(slice.target + done, pieces[at / piece] + at % piece, bytes);
        done += bytes;
      }
  }

  const fb::CollectiveT &collective_;
  Group &group_;
  int64_t ranks_;
  int64_t elementBytes_;
  std::vector<Slice> slices_;
  std::vector<const std::byte *> terms_;
  /// Of the round's message so far.
  int64_t bytes_ = 0;
};

} // namespace

HostCollectives::HostCollectives(Group &ranks, const Mesh &mesh) {
  for (int axis = 0; axis < std::ssize(mesh.sizes); ++axis)
    axes_.push_back(mesh.sizes[axis] == ranks.size()
                        ? &ranks
                        : &ranks.split(mesh.firstAlong(ranks.rank(), axis)));
}

void HostCollectives::run(const fb::CollectiveT &collective, std::byte *arena,
                          fb::Stream /*stream*/) {
  Exchange(collective, *axes_[collective.axis]).run(arena);
}

} // namespace dtc
