// Functions of NVIDIA's libraries, found at run time. A call checks the status that it gets back.
#pragma once

#include "runtime/device/cuda/libraries.h"
#include "support/error.h"

#include <cstdio>
#include <functional>

namespace dtc::cuda {

/// `Library` has a static `explain(status)`. All of NVIDIA's statuses are 0 for success.
template <typename Library, typename Function>
class EntryPoint;

template <typename Library, typename Result, typename... Args>
class EntryPoint<Library, Result(Args...)> {
public:
  EntryPoint(const SharedLibrary &library, const char *name)
      : unchecked(library.find<Result(Args...)>(name)), name_(name) {
    if (!unchecked)
      throw RunError("{} is too old: {} lacks the function {}", Library::kName, library.path(),
                     name);
  }

  void operator()(Args... args) const { check(unchecked(args...)); }

  void check(auto status) const {
    if (status != Result{})
      throw RunError("{} failed in {}: {}", Library::kName, name_, Library::explain(status));
  }

  /// For a result that is no status, or a status that the caller looks at itself.
  Result (*const unchecked)(Args...);

private:
  const char *name_;
};

/// Declares a member of `Self` for a function of its `library`. Where the header's macros turn the
/// name into a versioned one, so they do here, in the symbol, and wherever the member is used.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define DTC_ENTRY_POINT(name)                                                                      \
  EntryPoint<Self, decltype(::name)> name { library, DTC_SPELLING(name) }
#define DTC_SPELLING(name) #name
// NOLINTEND(bugprone-macro-parentheses)

/// An object of a library, released with this one.
template <typename Handle>
class Owned {
public:
  /// Takes over an object that `release(handle)` ends.
  template <typename Release>
  Owned(Handle handle, const Release &release) : handle_(handle), release_(std::cref(release)) {}
  /// Makes one with `create(&handle, args...)`.
  template <typename Library, typename Function, typename Release, typename... Args>
  Owned(const EntryPoint<Library, Function> &create, const Release &release, Args... args)
      : release_(std::cref(release)) {
    create(&handle_, args...);
  }
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;

  ~Owned() {
    // After a fault on the GPU every call fails, and the first failure is the one to report.
    const bool isUnwinding = std::uncaught_exceptions() > 0;
    try {
      release_(handle_);
    } catch (const RunError &error) {
      if (!isUnwinding)
        std::fprintf(stderr, "warning: %s\n", error.what());
    }
  }

  Handle get() const { return handle_; }
  operator Handle() const { return handle_; }

private:
  Handle handle_{};
  std::function<void(Handle)> release_;
};

} // namespace dtc::cuda
