#include "support/shared_library.h"

#include "support/error.h"

#include <dlfcn.h>
#include <link.h>

namespace dtc {

SharedLibrary::SharedLibrary(const std::string &path, Lifetime lifetime, const std::string &failure)
    : handle_(dlopen(path.c_str(), lifetime == Lifetime::Scoped
                                       ? RTLD_NOW | RTLD_LOCAL
                                       : RTLD_LAZY | RTLD_GLOBAL | RTLD_NODELETE),
              dlclose) {
  if (!handle_)
    throw RunError("{}: {}", failure, dlerror());
}

std::string SharedLibrary::path() const {
  const link_map *entry = nullptr;
  dlinfo(handle_.get(), RTLD_DI_LINKMAP, static_cast<void *>(&entry));
  return entry->l_name;
}

void *SharedLibrary::address(const std::string &name) const {
  return dlsym(handle_.get(), name.c_str());
}

} // namespace dtc
