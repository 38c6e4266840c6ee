#include "runtime/plan/plan_file.h"
#include "runtime/plan/shard.h"
#include "runtime/train/trainer.h"
#include "tools/common/command_line.h"
#include "tools/common/run_flags.h"

int main(int argc, char **argv) {
  using namespace dtc;
  CLI::App app(
      "Trains a plan that `dtc compile` made. Starts the plan's ranks, or joins them under "
      "mpirun or srun.",
      "dtc-run");
  RunOptions options;
  app.add_option("plan", options.plan, "The plan's file")->type_name("PLAN")->required();
  addRunFlags(app, options);
  app.add_option("--set", options.overrides,
                 "Override a recipe key that does not change the compiled program")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);

  return runCommandLine(app, argc, argv, [&] {
    return runJob(
        runArguments(options), [&] { return Mesh::of(readPlan(options.plan)).ranks(); },
        [&](const Rank &rank) { return train(readPlan(options.plan), options, rank); });
  });
}
