#include "runtime/launch/launcher.h"

#include "runtime/launch/watchdog.h"
#include "support/error.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

namespace dtc {
namespace {

struct Launch {
  const char *launcher;
  int rank;
  int size;
};

InputError refusalOfTorchrun(int processes) {
  return InputError("WORLD_SIZE: torchrun or a launcher like it has started {} processes, which "
                    "dtc cannot join. On one host run the command alone, since it starts its own "
                    "ranks; on several, use mpirun or srun",
                    processes);
}

std::optional<Launch> findLaunch() {
  const int processes = numberInEnvironment("WORLD_SIZE").value_or(1);
  // Its workers inherit the variables of whatever started torchrun itself.
  if (processes > 1 && std::getenv("TORCHELASTIC_RUN_ID"))
    throw refusalOfTorchrun(processes);
  struct Variables {
    const char *launcher, *rank, *size;
    int leastSize;
  };
  // A batch script or an interactive shell is a lone task of Slurm's, and no rank of anything.
  for (const Variables &each :
       {Variables{"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", 1},
        Variables{"the launcher", "PMI_RANK", "PMI_SIZE", 2},
        Variables{"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", 2}}) {
    const int size = numberInEnvironment(each.size).value_or(1);
    if (const std::optional<int> rank = numberInEnvironment(each.rank);
        rank && size >= each.leastSize)
      return Launch{each.launcher, *rank, size};
  }
  if (processes > 1 && numberInEnvironment("RANK"))
    throw refusalOfTorchrun(processes);
  return std::nullopt;
}

} // namespace

std::optional<int> numberInEnvironment(const char *name) {
  const char *text = std::getenv(name);
  int value = 0;
  if (!text || std::from_chars(text, text + std::strlen(text), value).ec != std::errc())
    return std::nullopt;
  return value;
}

std::optional<int> launcherRank() {
  const std::optional<Launch> launch = findLaunch();
  return launch ? std::optional(launch->rank) : std::nullopt;
}

std::unique_ptr<World> joinLaunchersWorld(Seconds timeout) {
  const Launch launch = findLaunch().value();
  std::unique_ptr<World> world;
  Watchdog(launch.rank, timeout).watch("MPI's start-up", [&] { world = joinMpiWorld(timeout); });
  // An MPI that does not know the launcher takes each process for a job of its own.
  if (world->ranks().size() < launch.size)
    throw InputError("{} has started {} processes, but MPI has joined only {}; use the launcher of "
                     "the MPI that dtc's plugin was built for, or srun --mpi=pmix",
                     launch.launcher, launch.size, world->ranks().size());
  return world;
}

} // namespace dtc
