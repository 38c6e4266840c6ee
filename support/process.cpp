#include "support/process.h"

#include <cstdio>
#include <filesystem>
#include <unistd.h>

namespace dtc {

std::string executablePath() { return std::filesystem::read_symlink("/proc/self/exe"); }

void replaceProcess(std::vector<std::string> words) {
  std::vector<char *> argv;
  argv.reserve(words.size() + 1);
  for (std::string &word : words)
    argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
}

void exitAtOnce(int status) {
  std::fflush(nullptr);
  _exit(status);
}

} // namespace dtc
