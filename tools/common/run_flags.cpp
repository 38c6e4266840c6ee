#include "tools/common/run_flags.h"

#include "runtime/comm/job.h"
#include "runtime/train/run_folder.h"
#include "support/error.h"
#include "support/process.h"

#include <charconv>
#include <filesystem>

namespace dtc {
namespace {

/// CLI11's own conversion would take "010" for 8.
template <typename Integer>
void addCount(CLI::App &app, const std::string &flag, std::optional<Integer> &target, Integer most,
              const std::string &name, const std::string &help) {
  auto parse = [flag, most, &target](const std::string &text) {
    Integer value = 0;
    const char *end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value).ptr != end || value < 1 || value > most)
      throw InputError("{}: expected a whole number from 1 to {}, but found '{}'", flag, most,
                       text);
    target = value;
  };
  app.add_option_function<std::string>(flag, parse, help)->type_name(name);
}

void refuse(CLI::App &app, const std::string &flag) {
  auto fail = [flag](const std::string &) { throw InputError("{}: not supported yet", flag); };
  app.add_option_function<std::string>(flag, fail)->group("");
}

} // namespace

void addRunFlags(CLI::App &app, RunOptions &options) {
  constexpr int kMaxThreads = 4096;
  constexpr int64_t kMaxSteps = int64_t{1} << 40;
  app.add_option("--out", options.out, "The folder for metrics and checkpoints")
      ->type_name("RUN")
      ->required()
      ->check([](const std::string &path) { return path.empty() ? "expected a folder" : ""; });
  addCount(app, "--threads", options.threads, kMaxThreads, "N",
           "Threads for each rank; by default the ranks share the cores");
  addCount(app, "--stop-after", options.stopAfter, kMaxSteps, "STEP",
           "Save and stop after this step, without changing the schedule");
  app.add_flag("--resume", options.resume,
               "Continue from RUN's newest checkpoint, or from the start if it has none");
  refuse(app, "--from");
  refuse(app, "--trace");
}

std::vector<std::string> runArguments(const RunOptions &options) {
  std::vector<std::string> arguments = {"--out=" + options.out};
  for (const std::string &assignment : options.overrides)
    arguments.push_back("--set=" + assignment);
  if (options.threads)
    arguments.push_back(fmt::format("--threads={}", *options.threads));
  if (options.stopAfter)
    arguments.push_back(fmt::format("--stop-after={}", *options.stopAfter));
  if (options.resume)
    arguments.emplace_back("--resume");
  arguments.push_back(options.plan.starts_with('-') ? "./" + options.plan : options.plan);
  return arguments;
}

void compileAndRun(RunOptions options,
                   const std::function<void(const std::string &planPath)> &compile) {
  options.plan = RunFolder::planPathIn(options.out);
  // The other ranks read the plan only once all have joined the job, and so after this.
  if (launcherRank().value_or(0) == 0) {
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
