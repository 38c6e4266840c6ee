#pragma once

#include <string>

namespace dtc {

/// Replaces a leading "~" or "~user" with that home folder, as a shell does. A shell leaves it
/// alone in a file and after "=". Throws an InputError if there is no such home.
std::string expandHome(const std::string &path);

} // namespace dtc
