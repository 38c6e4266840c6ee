#pragma once

#include <string>
#include <vector>

namespace dtc {

/// The running program's own file.
std::string executablePath();

/// Becomes the program `words[0]`, which is looked up in PATH unless it has a slash. Returns only
/// if that fails, with `errno` set.
void replaceProcess(std::vector<std::string> words);

/// Flushes the standard streams and ends the process, with no destructors and no exit handlers.
[[noreturn]] void exitAtOnce(int status);

} // namespace dtc
