#include "support/home.h"

#include "support/error.h"

#include <cstdlib>
#include <pwd.h>
#include <unistd.h>

namespace dtc {

std::string expandHome(const std::string &path) {
  if (!path.starts_with('~'))
    return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  if (const char *home = std::getenv("HOME"); user.empty() && home && *home != '\0')
    return home + path.substr(end);
  const passwd *entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  if (!entry)
    throw InputError("there is no home folder ~{}; for a file of that name, write ./{}", user,
                     path);
  return entry->pw_dir + path.substr(end);
}

} // namespace dtc
