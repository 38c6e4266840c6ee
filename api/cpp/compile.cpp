// The compiler runs in a process of its own. So the library needs no LLVM, which would clash with
// any other in the program, and is missing on a cluster's nodes.
#include "api/cpp/errors.h"
#include "support/error.h"
#include "support/file.h"
#include "support/installation.h"
#include "support/outcome.h"
#include "support/versions.h"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <optional>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace dtc {
namespace {

struct Ended {
  /// Empty if the program ignores its children, and so cannot learn it.
  std::optional<int> status;
  std::string standardError;
};

pid_t spawn(std::vector<std::string> words, const Descriptor &standardError) {
  std::vector<char *> argv;
  argv.reserve(words.size() + 1);
  for (std::string &word : words)
    argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, standardError.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw RunError("{}: cannot start the compiler: {}{}", words[0], std::strerror(error),
                   error == ENOENT ? "; the runtime alone takes only plans" : "");
  return child;
}

Ended runToEnd(std::vector<std::string> words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw RunError("cannot start the compiler: {}", systemError());
  const Descriptor reading(ends[0]);
  const pid_t child = spawn(std::move(words), Descriptor(ends[1]));
  Ended ended;
  std::array<char, 4096> block{};
  for (ssize_t bytes = 0;
       (bytes = TEMP_FAILURE_RETRY(read(reading.get(), block.data(), block.size()))) > 0;)
    ended.standardError.append(block.data(), bytes);
  if (int status = 0; TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child)
    ended.status = status;
  return ended;
}

/// Passes on the compiler's warnings, and throws its error.
void conclude(const std::string &recipe, const Ended &ended) {
  constexpr std::string_view kMark = "\nerror: ";
  const std::string text = "\n" + ended.standardError;
  const size_t mark = text.find(kMark);
  std::fputs(ended.standardError.substr(0, mark).c_str(), stderr);
  if (mark == std::string::npos) {
    if (ended.status.value_or(0) != 0)
      throw RunError("{}: the compiler ended without a result", recipe);
    return;
  }
  std::string message = text.substr(mark + kMark.size());
  if (message.ends_with('\n'))
    message.pop_back();
  if (ended.status && WEXITSTATUS(*ended.status) != static_cast<int>(ExitStatus::BadInput))
    throw RunError("{}", message);
  throw InputError("{}", message);
}

} // namespace

std::string v1::version() { return releaseVersion(); }

void v1::compile(const std::string &recipe, const std::string &plan,
                 const std::vector<std::string> &overrides) {
  api::translatingErrors([&] {
    if (recipe.empty() || plan.empty())
      throw InputError("dtc::compile: the path of the {} is empty",
                       plan.empty() ? "plan" : "recipe");
    // Not bin/dtc, which under /usr is the device tree compiler.
    std::vector<std::string> words = {installationFolder() / "bin/dtc-ml", "compile",
                                      recipe.starts_with('-') ? "./" + recipe : recipe,
                                      "--output=" + plan};
    for (const std::string &assignment : overrides)
      words.push_back("--set=" + assignment);
    conclude(recipe, runToEnd(std::move(words)));
  });
}

} // namespace dtc
