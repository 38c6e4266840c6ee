#pragma once

#include <fnmatch.h>
#include <string>

namespace dtc {

/// Whether the whole of `name` matches `pattern`, in which `*` crosses dots.
inline bool matchesGlob(const std::string &pattern, const std::string &name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

} // namespace dtc
