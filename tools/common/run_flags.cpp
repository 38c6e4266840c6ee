#include "tools/common/run_flags.h"

#include "runtime/comm/job.h"
#include "runtime/train/run_folder.h"
#include "support/error.h"
#include "support/process.h"

#include <charconv>
#include <fcntl.h>
#include <filesystem>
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

/// For a plan that no folder keeps. Its file has no name, and lasts as long as this process.
std::string compileToNamelessFile(const std::function<void(const std::string &)> &compile) {
  std::string path = std::filesystem::temp_directory_path() / "dtc-plan-XXXXXX";
  if (!Descriptor(mkstemp(path.data())))
    throw RunError("{}: cannot write: {}", path, systemError());
  struct Remover {
    ~Remover() { unlink(path.c_str()); }
    const std::string &path;
  } const remover{path};
  compile(path);
  return fmt::format("/proc/{}/fd/{}", getpid(), open(path.c_str(), O_RDONLY));
}

} // namespace

CLI::Option *addPath(CLI::App &app, const std::string &flag, std::string &target,
                     const std::string &name, const std::string &help) {
  return app.add_option(flag, target, help)->type_name(name)->check([](const std::string &path) {
    return path.empty() ? "expected a path" : "";
  });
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
  if (options.profile)
    arguments.emplace_back("--profile");
  if (options.resume)
    arguments.emplace_back("--resume");
  if (options.evaluate)
    arguments.emplace_back("--evaluate");
  arguments.push_back(options.plan.starts_with('-') ? "./" + options.plan : options.plan);
  return arguments;
}

void compileAndRun(RunOptions options,
                   const std::function<void(const std::string &planPath)> &compile) {
  options.plan =
      options.trains() ? RunFolder::planPathIn(options.out) : compileToNamelessFile(compile);
  // The other ranks read the plan only once all have joined the job, and so after this.
  if (options.trains() && launcherRank().value_or(0) == 0) {
    const RunFolder claim(options.out, options.resume);
    compile(options.plan);
  }
  // They are in the plan by now.
  options.overrides.clear();

  std::vector<std::string> words = runArguments(options);
  words.insert(words.begin(), std::filesystem::path(executablePath()).replace_filename("dtc-run"));
  std::fflush(nullptr);
  replaceProcess(words);
  throw RunError("{}: cannot start: {}", words.front(), systemError());
}

} // namespace dtc
