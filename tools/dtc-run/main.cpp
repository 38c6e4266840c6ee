#include "runtime/run/migration.h"
#include "runtime/run/run_folder.h"
#include "runtime/train/inference.h"
#include "runtime/train/outputs.h"
#include "runtime/train/trainer.h"
#include "support/outputs.h"
#include "tools/common/command_line.h"
#include "tools/common/run_flags.h"

namespace dtc {
namespace {

void addFlags(CLI::App &app, RunOptions &options) {
  app.add_option("plan", options.plan, "The plan's file")->type_name("PLAN")->required();
  const std::vector<CLI::Option *> training = addTrainingFlags(app, options);
  addStartFlags(app, options);
  app.add_option("--set", options.overrides,
                 "Override a recipe key that does not change the compiled program")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  CLI::Option *evaluate =
      app.add_flag("--evaluate", options.evaluate, "Print the metrics, without training");
  CLI::Option *predict = addPath(app, "--predict", options.predict, "FILE",
                                 "Write the tensors of eval.outputs, without training");
  addSplitFlag(app, options);
  app.add_flag(kKeepPlanFlag, options.keepsPlan)->group("");
  evaluate->excludes(predict);
  for (CLI::Option *flag : training)
    flag->excludes(evaluate)->excludes(predict);
}

ExitStatus runRank(RunOptions options, const Rank &rank) {
  const auto [plan, warning] = openPlan(options, rank.ranks);
  if (warning && rank.ranks.rank() == 0)
    fmt::print(stderr, "warning: {}\n", *warning);
  if (options.keepsPlan) {
    // The plan takes its place in the folder only once the run has accepted it.
    rank.ranks.barrier();
    if (rank.ranks.rank() == 0 && options.plan == sharedPlanPathIn(options.out))
      std::filesystem::remove(options.plan);
    options.plan = RunFolder::planPathIn(options.out);
  }
  if (options.maxRestarts > 0)
    throw InputError("--max-restarts: only ranks that dtc-run has started can be restarted; "
                     "under a launcher, run the same command again with --resume");
  const ExitStatus status = (options.trains() ? train : infer)(plan, options, rank);
  if (status == ExitStatus::Done)
    requireStandardOutputWritten();
  return status;
}

int run(const RunOptions &options) {
  if (options.trains() && options.out.empty())
    throw CLI::RequiredError("--out");
  if (options.trains() && !options.split.empty())
    throw CLI::RequiresError("--split", "--evaluate or --predict");
  checkTrainingFlags(options);
  guardOutput(options.trace, options.out);
  guardOutput(options.predict);
  // Restarting is for the process that starts the ranks, so they are not told of it.
  RunOptions first = options;
  first.maxRestarts.reset();
  RunOptions again = first;
  again.resume = true;
  again.unset.clear();
  if (std::exchange(again.keepsPlan, false))
    again.plan = RunFolder::planPathIn(options.out);
  const Restarts restarts{options.maxRestarts.value_or(0), runArguments(again)};

  return runJob(
      runArguments(first), [&] { return ranksOfPlan(options.plan); },
      [&](const Rank &rank) { return runRank(options, rank); }, restarts);
}

} // namespace
} // namespace dtc

int main(int argc, char **argv) {
  CLI::App app(
      "Trains a plan that `dtc compile` made. Starts the plan's ranks, or joins them under "
      "mpirun or srun.",
      "dtc-run");
  dtc::RunOptions options;
  dtc::addFlags(app, options);
  dtc::addExamples(app, {"job.plan --out run", "job.plan --out run --resume --set train.steps=2000",
                         "job.plan --evaluate --from run:best"});
  return dtc::runCommandLine(app, argc, argv, [&] { return dtc::run(options); });
}
