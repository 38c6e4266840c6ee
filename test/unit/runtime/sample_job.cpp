// A job for job_test.cpp: sample_job RANKS [ACTION:RANK]...
// It sums over all ranks, does each action on its rank, and sums again.
#include "runtime/comm/host_collectives.h"
#include "runtime/launch/job.h"
#include "runtime/launch/watchdog.h"
#include "support/error.h"

#include <algorithm>
#include <csignal>

namespace {

void sumOverRanks(dtc::Group &ranks, dtc::Collectives &collectives) {
  // Several rounds' worth.
  std::vector<int32_t> values(300'001, ranks.rank() + 1);
  const dtc::fb::Buffer all(0, 4 * std::ssize(values), 0);
  collectives.run({.dtype = dtc::fb::DType::I32, .transfers = {{all, all, std::ssize(values)}}},
                  reinterpret_cast<std::byte *>(values.data()), dtc::fb::Stream::Compute);
  if (std::ranges::count(values, ranks.size() * (ranks.size() + 1) / 2) != std::ssize(values))
    throw dtc::RunError("wrong sum");
}

} // namespace

int main(int argc, char **argv) {
  using namespace dtc;
  using namespace std::chrono_literals;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  auto body = [&](const Rank &rank) {
    const int self = rank.ranks.rank();
    auto asked = [&](std::string_view action) {
      return std::ranges::count(arguments, fmt::format("{}:{}", action, self)) > 0;
    };
    if (asked("stall-early"))
      std::raise(SIGSTOP);
    if (asked("refuse-early"))
      throw InputError("rank {} refuses", self);
    HostCollectives collectives(rank.ranks, {{rank.ranks.size(), 1}});
    sumOverRanks(rank.ranks, collectives);
    if (asked("refuse"))
      throw InputError("rank {} refuses", self);
    if (asked("die"))
      std::raise(SIGKILL);
    if (asked("stall"))
      std::raise(SIGSTOP);
    if (asked("block"))
      Watchdog(self, peerTimeout()).watch("a library", [] { std::this_thread::sleep_for(1h); });
    if (asked("stop"))
      std::raise(SIGTERM);
    sumOverRanks(rank.ranks, collectives);
    const bool stopped = rank.ranks.any(rank.stopRequested);
    if (asked("fail-late"))
      throw RunError("rank {} fails", self);
    return stopped ? ExitStatus::Interrupted : ExitStatus::Done;
  };
  return runJob(arguments, [&] { return std::stoi(arguments.at(0)); }, body);
}
