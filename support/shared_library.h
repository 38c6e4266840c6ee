#pragma once

#include <memory>
#include <string>

namespace dtc {

/// A library that is loaded when it is first needed.
class SharedLibrary {
public:
  enum class Lifetime : unsigned char {
    /// Unloaded with this object.
    Scoped,
    /// Never unloaded, for libraries that start threads or load plugins of their own.
    Process,
  };

  /// Throws a RunError that starts with `failure`, such as "cannot load oneDNN".
  SharedLibrary(const std::string &path, Lifetime lifetime, const std::string &failure);

  /// Null if neither the library nor those that it needs have the function.
  template <typename Function>
  Function *find(const std::string &name) const {
    return reinterpret_cast<Function *>(address(name));
  }

  /// The file that was loaded.
  std::string path() const;
  /// What dlopen returned, for code that looks functions up by itself.
  void *handle() const { return handle_.get(); }

private:
  void *address(const std::string &name) const;

  std::unique_ptr<void, int (*)(void *)> handle_;
};

} // namespace dtc
