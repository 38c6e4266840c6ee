#pragma once

#include <string>

namespace dtc {

/// Call this before a command reads anything, for each file that the user names for it to write. It
/// refuses a file that a run keeps for itself, and makes it an error to read the file. `out` is the
/// folder of the run that the command trains, if any.
void guardOutput(const std::string &output, const std::string &out = "");

/// Throws an InputError if the resolved recipe, as TOML, names the file. The command itself need
/// not open it: compiling does without the data.
void requireNotInRecipe(const std::string &output, const std::string &recipe);

} // namespace dtc
