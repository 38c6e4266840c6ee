#include "test/cuda-sim/libraries/collectives.h"

#include "test/cuda-sim/ptx/small_floats.h"

#include <cstring>
#include <set>

namespace cudasim {
namespace {

template <typename Format>
struct Small {
  explicit Small(float value) : bits(Format::narrow(value)) {}
  operator float() const { return Format::widen(bits); }
  uint16_t bits;
};

template <typename Visit>
auto withType(ncclDataType_t type, Visit visit) {
  switch (type) {
  case ncclInt8:
    return visit(int8_t{});
  case ncclUint8:
    return visit(uint8_t{});
  case ncclInt32:
    return visit(int32_t{});
  case ncclUint32:
    return visit(uint32_t{});
  case ncclInt64:
    return visit(int64_t{});
  case ncclUint64:
    return visit(uint64_t{});
  case ncclFloat16:
    return visit(Small<Half>(0));
  case ncclBfloat16:
    return visit(Small<BrainFloat>(0));
  case ncclFloat32:
    return visit(float{});
  case ncclFloat64:
    return visit(double{});
  default:
    refuse(ncclInvalidArgument, "data type {} is not simulated", +type);
  }
}

template <typename T>
T combine(ncclRedOp_t reduction, T a, T b) {
  if (reduction == ncclSum || reduction == ncclProd)
    return static_cast<T>(reduction == ncclSum ? a + b : a * b);
  // As in fmax and fmin, which NCCL uses, a number beats a NaN.
  return std::isnan(static_cast<double>(a)) || (reduction == ncclMax ? b > a : b < a) ? b : a;
}

std::string describe(const Signature &signature) {
  constexpr std::array kNames = {"AllReduce", "AllGather", "ReduceScatter", "Send", "Recv"};
  return fmt::format("nccl{}(count {}, type {}, reduction {})", kNames[signature.kind],
                     signature.count, +signature.type, +signature.reduction);
}

/// One message, coming or going.
struct Message {
  struct Header {
    Signature signature;
    /// How many collectives of the communicator follow in the group.
    int64_t following;
  };

  std::span<std::byte> payload() { return std::span(bytes).subspan(sizeof(Header)); }

  Communicator *communicator;
  Pipe *pipe;
  int peer;
  bool incoming;
  Header header;
  std::vector<std::byte> bytes;
  size_t moved = 0;
};

class Exchange {
public:
  explicit Exchange(std::vector<Operation> group) : group(std::move(group)) {}

  bool operator()() {
    for (const Operation &operation : group) {
      if (operation.communicator->aborted)
        return true;
      if (operation.communicator->destroyed)
        throw Fault(Fault::IllegalAddress, "a graph uses a communicator that has been destroyed");
    }
    if (firstIncoming.empty()) {
      start();
      // Before any header is checked, so that each rank gets to see a mismatch.
      moveMessages(/*receives=*/false);
    }
    for (const Operation &operation : group)
      if (operation.communicator->asynchronousError != ncclSuccess)
        return false;
    if (!moveMessages(/*receives=*/true))
      return false;
    for (size_t i = 0; i < group.size(); ++i)
      finish(group[i], &messages[firstIncoming[i]]);
    return true;
  }

private:
  void addMessage(const Operation &operation, int peer, bool incoming, Clique::Channel channel,
                  Message::Header header, const std::byte *payload, uint64_t bytes) {
    Clique &clique = *operation.communicator->clique;
    Pipe &pipe = incoming ? clique.pipe(peer, clique.rank, channel)
                          : clique.pipe(clique.rank, peer, channel);
    Message &message =
        messages.emplace_back(Message{operation.communicator.get(), &pipe, peer, incoming, header});
    message.bytes.resize(sizeof header + bytes);
    if (incoming)
      return;
    std::memcpy(message.bytes.data(), &header, sizeof header);
    std::copy_n(payload, bytes, message.payload().begin());
  }

  void addMessages(const Operation &operation, int64_t following) {
    const Clique &clique = *operation.communicator->clique;
    const std::byte *source = gpu().read(operation.source(), "a collective");
    uint64_t part = operation.partBytes();
    Signature signature = operation.signature;
    Signature::Kind kind = signature.kind;
    firstIncoming.push_back(messages.size());
    if (kind == Signature::Send || kind == Signature::Receive) {
      signature.kind = Signature::Send;
      addMessage(operation, operation.peer, kind == Signature::Receive, Clique::Sends, {signature},
                 source, part);
      signature.kind = Signature::Receive;
      addMessage(operation, operation.peer, kind == Signature::Send, Clique::Receipts, {signature},
                 nullptr, 0);
      return;
    }
    for (bool incoming : {true, false})
      for (int peer = 0; peer < clique.size; ++peer)
        addMessage(operation, peer, incoming, Clique::Collectives, {signature, following},
                   kind == Signature::ReduceScatter ? source + peer * part : source, part);
  }

  void start() {
    std::map<Communicator *, int64_t> collectives;
    for (const Operation &operation : group)
      collectives[operation.communicator.get()] += operation.signature.kind < Signature::Send;
    for (const Operation &operation : group)
      addMessages(operation, collectives[operation.communicator.get()] -=
                             operation.signature.kind < Signature::Send);
    for (const Operation &operation : group)
      std::fill_n(targetOf(operation), operation.target().bytes, std::byte{0xFF});
    const Settings &settings = gpu().settings;
    for (auto [communicator, count] : collectives)
      if (++communicator->launches == settings.failingCollective &&
          communicator->clique->rank == settings.failingRank)
        communicator->fail(ncclSystemError, "the simulated network failed");
  }

  static void checkHeader(const Message &message) {
    Message::Header theirs;
    std::memcpy(&theirs, message.bytes.data(), sizeof theirs);
    int rank = message.communicator->clique->rank;
    if (theirs.signature != message.header.signature)
      throw Fault(Fault::Trap, "mismatched collectives: rank {} expects {}, but rank {} calls {}",
                  rank, describe(message.header.signature), message.peer,
                  describe(theirs.signature));
    if (theirs.following != message.header.following)
      throw Fault(Fault::Trap, "mismatched collectives: ranks {} and {} group them differently",
                  rank, message.peer);
  }

  /// Moves what the pipe allows, and returns whether that was anything.
  static bool advance(Message &message) {
    std::span rest = std::span(message.bytes).subspan(message.moved);
    size_t count = message.incoming ? message.pipe->read(rest) : message.pipe->write(rest);
    message.moved += count;
    if (message.incoming && message.moved >= sizeof(Message::Header))
      checkHeader(message);
    return count != 0;
  }

  /// Returns whether all have been moved.
  bool moveMessages(bool receives) {
    for (bool moved = true; std::exchange(moved, false);) {
      std::set<std::pair<Pipe *, bool>> blocked;
      for (Message &message : messages) {
        if (message.moved == message.bytes.size() || (message.incoming && !receives) ||
            blocked.contains({message.pipe, message.incoming}))
          continue;
        // Asked first, because a peer may write its last bytes and then leave.
        bool hasLeft = message.communicator->clique->hasLeft(message.peer);
        if (advance(message))
          moved = true;
        else if (hasLeft)
          message.communicator->fail(ncclRemoteError,
                                     fmt::format("rank {} has gone", message.peer));
        if (message.moved != message.bytes.size())
          blocked.emplace(message.pipe, message.incoming);
      }
      if (blocked.empty())
        return true;
    }
    return false;
  }

  static std::byte *targetOf(const Operation &operation) {
    return gpu().write(operation.target(), "a collective");
  }

  /// `parts` has a message from each rank, or from the one peer.
  static void finish(const Operation &operation, Message *parts) {
    const Signature &signature = operation.signature;
    if (signature.kind == Signature::Send)
      return;
    std::byte *target = targetOf(operation);
    std::ranges::copy(parts[0].payload(), target);
    int size = signature.kind == Signature::Receive ? 1 : operation.communicator->clique->size;
    for (int peer = 1; peer < size; ++peer) {
      std::span part = parts[peer].payload();
      if (signature.kind == Signature::AllGather)
        std::ranges::copy(part, target + peer * part.size());
      else
        withType(signature.type, [&]<typename T>(T) {
          T *totals = reinterpret_cast<T *>(target), *terms = reinterpret_cast<T *>(part.data());
          for (uint64_t i = 0; i < signature.count; ++i)
            totals[i] = combine(signature.reduction, totals[i], terms[i]);
        });
    }
  }

  std::vector<Operation> group;
  std::vector<Message> messages;
  /// For each operation, the position of its first message.
  std::vector<size_t> firstIncoming;
};

} // namespace

std::string &lastNcclError() {
  static auto *text = new std::string;
  return *text;
}

void Communicator::fail(ncclResult_t result, std::string cause) {
  asynchronousError = result;
  lastNcclError() = std::move(cause);
}

uint64_t Operation::partBytes() const {
  require(signature.reduction <= ncclMin, ncclInvalidArgument, "reduction {} is not simulated",
          +signature.reduction);
  return signature.count * withType(signature.type, [](auto value) { return sizeof value; });
}

Range Operation::source() const {
  int parts = signature.kind == Signature::ReduceScatter ? communicator->clique->size : 1;
  return {sourceAddress, signature.kind == Signature::Receive ? 0 : parts * partBytes()};
}

Range Operation::target() const {
  int parts = signature.kind == Signature::AllGather ? communicator->clique->size : 1;
  return {targetAddress, signature.kind == Signature::Send ? 0 : parts * partBytes()};
}

Work exchange(std::vector<Operation> group) { return Exchange(std::move(group)); }

} // namespace cudasim
