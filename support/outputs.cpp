#include "support/outputs.h"

#include "support/file.h"

#include <cstdio>
#include <fcntl.h>
#include <set>
#include <sys/stat.h>
#include <vector>

namespace dtc {
namespace {

std::set<std::pair<dev_t, ino_t>> declaredOutputs;

} // namespace

void declareOutput(const std::string &path) {
  if (struct stat status{}; stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
    // While the file is open, no new file can be given its inode.
    static std::vector<Descriptor> held;
    held.emplace_back(open(path.c_str(), O_PATH | O_CLOEXEC));
    declaredOutputs.emplace(status.st_dev, status.st_ino);
  }
}

void refuseToReadOutput(const std::string &path, const struct stat &status) {
  if (declaredOutputs.contains({status.st_dev, status.st_ino}))
    throw wouldBeLost(path, "an input of the command");
}

InputError wouldBeLost(const std::string &output, std::string_view what) {
  return InputError("{}: this file is {}, and would be lost; write to another", output, what);
}

void requireStandardOutputWritten() {
  const bool isFlushed = std::fflush(stdout) == 0;
  if (isFlushed && std::ferror(stdout) == 0)
    return;
  // Each failure is reported once.
  std::clearerr(stdout);
  throw RunError("standard output: cannot write: {}",
                 isFlushed ? "some of it is lost" : systemError());
}

} // namespace dtc
