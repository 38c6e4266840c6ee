#include "support/installation.h"

#include <dlfcn.h>
#include <link.h>

namespace dtc {
namespace {

namespace fs = std::filesystem;

fs::path findOwnFile() {
  static const char kAnchor = 0;
  Dl_info symbol{};
  link_map *object = nullptr;
  dladdr1(&kAnchor, &symbol, reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
  // The loader has no name for the program itself.
  const bool isLibrary = object != nullptr && *object->l_name != '\0';
  std::error_code ignored;
  return fs::canonical(isLibrary ? object->l_name : "/proc/self/exe", ignored);
}

/// Found at once, since a library's name may be relative to a folder that the program will leave.
const fs::path kFolder = findOwnFile().parent_path().parent_path();

} // namespace

const fs::path &installationFolder() { return kFolder; }

} // namespace dtc
