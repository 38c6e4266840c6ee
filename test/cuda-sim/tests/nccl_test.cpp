// NCCL between two processes.
#include "test/cuda-sim/tests/device_test.h"

#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cudasim {
namespace {

using testing::Each;
using testing::ElementsAre;

struct Rank : Device {
  Rank(int number, const ncclUniqueId &id) : Device(number), number(number) {
    OK(ncclCommInitRank(&communicator, 2, id, number));
  }

  ncclResult_t sum(CUdeviceptr buffer, size_t count) {
    return ncclAllReduce(pointer(buffer), pointer(buffer), count, ncclInt32, ncclSum, communicator,
                         stream);
  }

  int number;
  ncclComm_t communicator = nullptr;
};

/// Runs `body` in a process for each of two ranks.
void onTwoRanks(const std::function<void(Rank &)> &body) {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  std::fflush(nullptr);
  std::array<pid_t, 2> children{};
  for (int number : {0, 1}) {
    children[number] = fork();
    if (children[number] != 0)
      continue;
    alarm(60);
    Rank rank(number, id);
    body(rank);
    std::fflush(nullptr);
    std::_Exit(testing::Test::HasFailure() ? 1 : 0);
  }
  // The last first, because rank 0 may be waiting to see that its process has gone.
  for (pid_t child : {children[1], children[0]}) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
}

TEST(Nccl, AGroupOfCollectives) {
  onTwoRanks([](Rank &rank) {
    constexpr size_t kLarge = 300'000; // More than a pipe holds.
    CUdeviceptr large = rank.upload(std::vector<int>(kLarge, rank.number + 1));
    CUdeviceptr pair = rank.upload(rank.number == 0 ? std::vector{1, 8} : std::vector{5, 2});
    CUdeviceptr gathered = Rank::allocate(16), greatest = Rank::allocate(4);
    OK(ncclGroupStart());
    OK(rank.sum(large, kLarge));
    OK(ncclAllGather(pointer(pair), pointer(gathered), 2, ncclInt32, rank.communicator,
                     rank.stream));
    OK(ncclReduceScatter(pointer(pair), pointer(greatest), 1, ncclInt32, ncclMax, rank.communicator,
                         rank.stream));
    OK(ncclGroupEnd());
    EXPECT_THAT(rank.download<int>(large, kLarge), Each(3));
    EXPECT_THAT(rank.download<int>(gathered, 4), ElementsAre(1, 8, 5, 2));
    EXPECT_THAT(rank.download<int>(greatest, 1), ElementsAre(rank.number == 0 ? 5 : 8));
    OK(ncclCommDestroy(rank.communicator));
  });
}

TEST(Nccl, SendsAndReceivesMakeAnAllToAll) {
  onTwoRanks([](Rank &rank) {
    CUdeviceptr source = rank.upload<int>({rank.number * 10, rank.number * 10 + 1}),
                target = Rank::allocate(8);
    OK(ncclGroupStart());
    for (int peer : {0, 1}) {
      OK(ncclSend(pointer(source + 4 * peer), 1, ncclInt32, peer, rank.communicator, rank.stream));
      OK(ncclRecv(pointer(target + 4 * peer), 1, ncclInt32, peer, rank.communicator, rank.stream));
    }
    OK(ncclGroupEnd());
    EXPECT_THAT(rank.download<int>(target, 2), ElementsAre(rank.number, 10 + rank.number));
  });
}

TEST(Nccl, WorkRunsWhileTheHostWaitsForSomethingElse) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  onTwoRanks([&](Rank &rank) {
    CUdeviceptr buffer = rank.upload<int>({1});
    OK(rank.sum(buffer, 1));
    char byte = 0;
    if (rank.number == 1)
      EXPECT_EQ(read(ends[0], &byte, 1), 1);
    EXPECT_THAT(rank.download<int>(buffer, 1), ElementsAre(2));
    EXPECT_EQ(write(ends[1], &byte, 1), 1);
  });
}

TEST(Nccl, MismatchedCollectivesFail) {
  onTwoRanks([](Rank &rank) {
    CUdeviceptr buffer = Rank::allocate(8);
    auto sumAndWait = [&] {
      OK(rank.sum(buffer, rank.number + 1));
      return cuStreamSynchronize(rank.stream);
    };
    EXPECT_REFUSED(sumAndWait(), CUDA_ERROR_LAUNCH_FAILED, "mismatched collectives");
  });
}

TEST(Nccl, BuffersMayOverlapOnlyInPlace) {
  onTwoRanks([](Rank &rank) {
    CUdeviceptr buffer = rank.upload<int>({rank.number, rank.number});
    auto gatherFrom = [&](int part) {
      return ncclAllGather(pointer(buffer + 4 * part), pointer(buffer), 1, ncclInt32,
                           rank.communicator, rank.stream);
    };
    EXPECT_REFUSED(gatherFrom(1 - rank.number), ncclInvalidArgument, "overlap");
    OK(gatherFrom(rank.number));
    EXPECT_THAT(rank.download<int>(buffer, 2), ElementsAre(0, 1));
  });
}

TEST(Nccl, ALostPeerIsAnAsynchronousErrorAndHangsUntilTheAbort) {
  onTwoRanks([](Rank &rank) {
    if (rank.number == 1)
      return;
    OK(rank.sum(Rank::allocate(4), 1));
    CUevent done = Rank::record(rank.stream);
    ncclResult_t error = ncclSuccess;
    while (error == ncclSuccess) {
      EXPECT_EQ(cuEventQuery(done), CUDA_ERROR_NOT_READY);
      OK(ncclCommGetAsyncError(rank.communicator, &error));
    }
    EXPECT_EQ(error, ncclRemoteError);
    OK(ncclCommAbort(rank.communicator));
    OK(cuEventSynchronize(done));
  });
}

} // namespace
} // namespace cudasim
