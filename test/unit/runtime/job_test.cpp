// Real processes, and under a launcher real MPI: whichever ranks fail, the job ends with one
// message and one status.
#include "test/unit/support/scratch.h"

#include <sys/wait.h>

namespace dtc::test {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

/// The exit status and all output of sample_job.
std::pair<int, std::string> job(const std::string &arguments, const std::string &prefix = "") {
  const Scratch scratch;
  const std::string command = fmt::format("timeout -s KILL 120 env {} '{}' {} > '{}' 2>&1", prefix,
                                          DTC_SAMPLE_JOB, arguments, scratch / "log");
  const int status = std::system(command.c_str()); // NOLINT(bugprone-command-processor)
  return {WEXITSTATUS(status), contentsOf(scratch / "log")};
}

std::string mpirun(int ranks) {
  return fmt::format("OMPI_MCA_plm=isolated OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1 "
                     "OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl_vader_single_copy_mechanism=none "
                     "mpirun --quiet --allow-run-as-root --oversubscribe -n {}",
                     ranks);
}

TEST(Job, RunsWithoutMpirunAndOnMoreRanksThanCores) {
  EXPECT_THAT(job("1", "PATH=/nowhere"), Pair(0, ""));
  EXPECT_THAT(job("2", "PATH=/nowhere"), Pair(0, ""));
  EXPECT_THAT(job("5"), Pair(0, ""));
}

TEST(Job, OneRanksErrorEndsTheOthersWaits) {
  EXPECT_THAT(job("3 refuse-early:1"), Pair(2, "error: rank 1 refuses\n"));
  EXPECT_THAT(job("3 refuse:2"), Pair(2, "error: rank 2 refuses\n"));
  EXPECT_THAT(job("3 fail-late:1"), Pair(1, "error: rank 1 fails\n"));
}

TEST(Job, SeveralErrorsGiveOneMessage) {
  EXPECT_THAT(job("3 refuse-early:1 refuse-early:2"), Pair(2, "error: rank 1 refuses\n"));
  EXPECT_THAT(job("2 refuse:0 refuse:1"),
              Pair(2, AnyOf("error: rank 0 refuses\n", "error: rank 1 refuses\n")));
}

TEST(Job, NamesARankThatDies) {
  EXPECT_THAT(job("3 die:1"), Pair(1, StartsWith("error: rank 1 was ended by signal 9")));
}

TEST(Job, NamesARankThatStalls) {
  EXPECT_THAT(job("3 stall:1", "DTC_TIMEOUT=3"),
              Pair(1, "error: rank 1 has stalled: no answer within 3 s (DTC_TIMEOUT)\n"));
  EXPECT_THAT(job("3", "DTC_TIMEOUT=3s"), Pair(2, StartsWith("error: DTC_TIMEOUT: expected")));
}

TEST(Job, AStalledRankDoesNotHideAnothersError) {
  EXPECT_THAT(job("2 stall-early:0 refuse-early:1", "DTC_TIMEOUT=3"),
              Pair(2, "error: rank 1 refuses\n"));
}

TEST(Job, EndsACallThatNeverReturns) {
  EXPECT_THAT(job("1 block:0", "DTC_TIMEOUT=1"),
              Pair(1, StartsWith("error: rank 0 has been blocked in a library")));
}

TEST(Job, ASignalToOneRankStopsAll) { EXPECT_THAT(job("2 stop:1"), Pair(3, "")); }

TEST(Job, JoinsTheRanksOfTheUsersLauncher) {
  EXPECT_THAT(job("3", mpirun(3)), Pair(0, ""));
  EXPECT_THAT(job("3 refuse:1", mpirun(3)), Pair(2, "error: rank 1 refuses\n"));
  EXPECT_THAT(job("3 stop:2", mpirun(3)), Pair(3, ""));
}

TEST(Job, NeverRunsOnceForEachProcessOfALauncherThatItCannotJoin) {
  for (const char *variables :
       {"RANK=1 WORLD_SIZE=2", "RANK=0 WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 "
                               "SLURM_STEP_NUM_TASKS=2"})
    EXPECT_THAT(job("2", variables), Pair(2, HasSubstr("torchrun")));
  // mpirun stands in for a launcher whose processes MPI takes for a job each.
  EXPECT_THAT(job("1", mpirun(1) + " env -u OMPI_COMM_WORLD_RANK SLURM_PROCID=1 "
                                   "SLURM_STEP_NUM_TASKS=2"),
              Pair(2, HasSubstr("srun has started 2 processes, but MPI has joined only 1")));
}

TEST(Job, StartsItsOwnRanksAsTheOnlyProcessOfALauncher) {
  EXPECT_THAT(job("2 fail-late:1", "RANK=0 WORLD_SIZE=1 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"),
              Pair(1, "error: rank 1 fails\n"));
}

} // namespace
} // namespace dtc::test
