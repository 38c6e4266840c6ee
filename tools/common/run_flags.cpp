#include "tools/common/run_flags.h"

#include "formats/plan/plan_file.h"
#include "runtime/launch/launcher.h"
#include "runtime/run/run_folder.h"
#include "support/error.h"
#include "support/home.h"
#include "support/process.h"

#include <charconv>
#include <filesystem>
#include <sys/mman.h>
#include <unistd.h>

namespace dtc {
namespace {

constexpr int64_t kMaxSteps = int64_t{1} << 40;

/// CLI11's own conversion would take "010" for 8.
template <typename Integer>
CLI::Option *addCount(CLI::App &app, const std::string &flag, std::optional<Integer> &target,
                      std::pair<Integer, Integer> range, const std::string &name,
                      const std::string &help) {
  auto parse = [flag, range, &target](const std::string &text) {
    Integer value = 0;
    const char *end = text.data() + text.size();
    const auto [last, error] = std::from_chars(text.data(), end, value);
    if (last != end || error != std::errc() || value < range.first || value > range.second)
      throw InputError("{}: expected a whole number from {} to {}, but found '{}'", flag,
                       range.first, range.second, text);
    target = value;
  };
  return app.add_option_function<std::string>(flag, parse, help)->type_name(name);
}

/// Writes the plan to a file that has no name, and lasts as long as this process.
std::string writeNamelessPlan(const fb::PlanT &plan) {
  // Never closed: dtc-run, which this process becomes, reads it.
  static const Descriptor kFile(memfd_create("dtc-plan", 0));
  if (!kFile)
    throw RunError("cannot hold the plan in memory: {}", systemError());
  writeAll(kFile, "the plan", serializePlan(plan));
  return fmt::format("/proc/{}/fd/{}", getpid(), kFile.get());
}

} // namespace

CLI::Option *addPath(CLI::App &app, const std::string &flag, std::string &target,
                     const std::string &name, const std::string &help) {
  auto take = [&target](const std::string &path) { target = expandHome(path); };
  return app.add_option_function<std::string>(flag, take, help)
      ->type_name(name)
      ->check([](const std::string &path) { return path.empty() ? "expected a path" : ""; });
}

CLI::Option *addAcceptFlag(CLI::App &app, RunOptions &options) {
  return app
      .add_option("--accept", options.accept,
                  "Go on though the model's or the data's files have changed since the checkpoint")
      ->check(CLI::IsMember({"model", "data"}))
      ->type_name("")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void addStartFlags(CLI::App &app, RunOptions &options) {
  constexpr int kMaxThreads = 4096;
  addCount(app, "--threads", options.threads, {1, kMaxThreads}, "N",
           "Threads for each rank; by default the ranks share the cores");
  addPath(app, "--from", options.from, "OTHER[:STEP|:best]",
          "Start from the state in another run's checkpoint");
}

std::vector<CLI::Option *> addTrainingFlags(CLI::App &app, RunOptions &options) {
  constexpr int kMaxRestarts = 1'000'000;
  return {addPath(app, "--out", options.out, "RUN", "The folder for metrics and checkpoints"),
          addCount(app, "--stop-after", options.stopAfter, {1, kMaxSteps}, "STEP",
                   "Save and stop after this step, without changing the schedule"),
          app.add_flag("--resume", options.resume,
                       "Continue from RUN's newest checkpoint, or from the start if it has none"),
          app.add_option("--unset", options.unset, "End an override of an earlier command")
              ->type_name("KEY")
              ->allow_extra_args(false)
              ->needs("--resume"),
          addAcceptFlag(app, options),
          addCount(app, "--max-restarts", options.maxRestarts, {0, kMaxRestarts}, "N",
                   "Resume by itself after a failure, up to N times"),
          addPath(app, "--trace", options.trace, "FILE",
                  "Write a timeline of the first steps on all ranks, for Perfetto"),
          addCount(app, "--trace-steps", options.traceSteps, {1, kMaxSteps}, "N",
                   "The steps that the timeline covers (default: 10)")
              ->needs("--trace"),
          app.add_flag("--profile", options.profile,
                       "Print each kernel's time and speed in the first steps; also in "
                       "RUN/profile.json")
              ->excludes("--trace"),
          addCount(app, "--profile-steps", options.profileSteps, {1, kMaxSteps}, "N",
                   "The steps that the profile covers, after one that warms up (default: 10)")
              ->needs("--profile")};
}

void checkTrainingFlags(const RunOptions &options) {
  if (!options.accept.empty() && !options.resume && options.from.empty())
    throw CLI::RequiresError("--accept", "--resume or --from");
}

CLI::Option *addSplitFlag(CLI::App &app, RunOptions &options) {
  return app.add_option("--split", options.split, "Which of the recipe's data sets to use")
      ->check(CLI::IsMember({"validation", "test"}));
}

std::vector<std::string> runArguments(const RunOptions &options) {
  std::vector<std::string> arguments;
  auto addText = [&](std::string_view flag, const std::string &text) {
    if (!text.empty())
      arguments.push_back(fmt::format("--{}={}", flag, text));
  };
  auto addNumber = [&](std::string_view flag, std::optional<int64_t> number) {
    addText(flag, number ? std::to_string(*number) : "");
  };
  for (const std::string &assignment : options.overrides)
    arguments.push_back("--set=" + assignment);
  for (const std::string &key : options.unset)
    addText("unset", key);
  for (const std::string &subject : options.accept)
    addText("accept", subject);
  addText("out", options.out);
  addText("from", options.from);
  addText("trace", options.trace);
  addText("predict", options.predict);
  addText("split", options.split);
  addNumber("threads", options.threads);
  addNumber("stop-after", options.stopAfter);
  addNumber("max-restarts", options.maxRestarts);
  addNumber("trace-steps", options.traceSteps);
  addNumber("profile-steps", options.profileSteps);
  if (options.keepsPlan)
    arguments.emplace_back(kKeepPlanFlag);
  if (options.profile)
    arguments.emplace_back("--profile");
  if (options.resume)
    arguments.emplace_back("--resume");
  if (options.evaluate)
    arguments.emplace_back("--evaluate");
  arguments.push_back(options.plan.starts_with('-') ? "./" + options.plan : options.plan);
  return arguments;
}

std::string sharedPlanPathIn(const std::string &run) { return RunFolder::planPathIn(run) + ".new"; }

void compileAndRun(RunOptions options, const std::function<fb::PlanT()> &compile) {
  options.keepsPlan = options.trains();
  // A launcher's ranks may be on other hosts, and share only the run's folder. They read the plan
  // only once all have joined the job, and so after this.
  const bool isShared = launcherRank() && options.trains();
  if (isShared)
    options.plan = sharedPlanPathIn(options.out);
  if (!isShared || launcherRank() == 0) {
    std::optional<RunFolder> claim;
    if (options.trains())
      claim.emplace(options.out, options.resume);
    if (isShared)
      writePlan(compile(), options.plan);
    else
      options.plan = writeNamelessPlan(compile());
  }
  // They are in the plan by now.
  options.overrides.clear();
  options.unset.clear();

  std::vector<std::string> words = runArguments(options);
  words.insert(words.begin(), std::filesystem::path(executablePath()).replace_filename("dtc-run"));
  std::fflush(nullptr);
  replaceProcess(words);
  throw RunError("{}: cannot start: {}", words.front(), systemError());
}

} // namespace dtc
