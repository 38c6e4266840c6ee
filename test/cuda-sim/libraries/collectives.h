// NCCL's operations as messages between every pair of ranks.
#pragma once

#include "test/cuda-sim/device/stream.h"
#include "test/cuda-sim/libraries/clique.h"

namespace cudasim {

struct Communicator {
  /// Sets the asynchronous error. The work in progress then hangs until it is aborted.
  void fail(ncclResult_t result, std::string cause);

  std::unique_ptr<Clique> clique;
  ncclResult_t asynchronousError = ncclSuccess;
  bool aborted = false, destroyed = false;
  /// The communicator's work runs in the order in which it was issued, whatever the streams.
  Mark last;
  int launches = 0;
};

/// What the ranks must agree on.
struct Signature {
  enum Kind { AllReduce, AllGather, ReduceScatter, Send, Receive };
  bool operator==(const Signature &) const = default;

  Kind kind;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  uint64_t count;
};

struct Operation {
  /// Refuses a type or reduction that is not simulated.
  uint64_t partBytes() const;
  Range source() const;
  Range target() const;

  Signature signature;
  std::shared_ptr<Communicator> communicator;
  uint64_t sourceAddress = 0, targetAddress = 0;
  int peer = 0;
};

/// Does a group of operations at once. It reads the sources when it starts; the targets hold NaN
/// from then until it ends. Mismatched operations, which hang or corrupt on hardware, are a fault.
Work exchange(std::vector<Operation> group);

/// For ncclGetLastError.
std::string &lastNcclError();

} // namespace cudasim
