#include "runtime/launch/compiler_process.h"

#include "support/error.h"
#include "support/file.h"
#include "support/installation.h"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace dtc {
namespace {

/// What the child calls its end of the pipe.
constexpr int kOutcomeDescriptor = 3;

/// Not bin/dtc, which under /usr is the device tree compiler.
std::string compilerPath() { return installationFolder() / "bin/dtc-ml"; }

pid_t spawn(const CompilerCall &call, const Descriptor &outcome) {
  std::vector<std::string> words = {
      compilerPath(), fmt::format("{}={}", kOutcomeFlag, kOutcomeDescriptor), "compile",
      call.recipe.starts_with('-') ? "./" + call.recipe : call.recipe, "--output=" + call.plan};
  for (const std::string &assignment : call.overrides)
    words.push_back("--set=" + assignment);
  std::vector<char *> argv;
  argv.reserve(words.size() + 1);
  for (std::string &word : words)
    argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, outcome.get(), kOutcomeDescriptor);
  if (call.sparesStandardOutput)
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw RunError("{}: cannot start the compiler: {}{}", words[0], std::strerror(error),
                   error == ENOENT ? "; the runtime alone takes only plans" : "");
  return child;
}

std::string readToEnd(const Descriptor &source) {
  std::string text;
  std::array<char, 4096> block{};
  for (ssize_t bytes = 0;
       (bytes = TEMP_FAILURE_RETRY(read(source.get(), block.data(), block.size()))) > 0;)
    text.append(block.data(), bytes);
  return text;
}

} // namespace

std::string encodeOutcome(const Outcome &outcome) {
  return static_cast<char>(outcome.status) + outcome.error;
}

void throwIfFailed(std::string_view encoded) {
  const auto status = static_cast<ExitStatus>(encoded.at(0));
  if (status == ExitStatus::BadInput)
    throw InputError("{}", encoded.substr(1));
  if (status != ExitStatus::Done)
    throw RunError("{}", encoded.substr(1));
}

void sendOutcome(int descriptor, const Outcome &outcome) {
  writeAll(Descriptor(descriptor), kOutcomeFlag, encodeOutcome(outcome));
}

bool hasCompiler() { return access(compilerPath().c_str(), X_OK) == 0; }

void CompilerCall::run() const {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw RunError("cannot start the compiler: {}", systemError());
  const Descriptor reading(ends[0]);
  const pid_t child = spawn(*this, Descriptor(ends[1]));
  const std::string answer = readToEnd(reading);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (answer.empty())
    throw RunError("{}: the compiler ended without a result", recipe);
  throwIfFailed(answer);
}

} // namespace dtc
