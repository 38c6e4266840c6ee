#pragma once

#include <type_traits>
#include <utility>

namespace dtc {

template <typename Signature>
class FunctionRef;

/// A callback that never allocates. It does not own what it calls, so use it only as a parameter.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
public:
  template <typename Callable>
    requires std::is_invocable_r_v<Result, const Callable &, Args...>
  FunctionRef(const Callable &callable)
      : callable_(&callable), call_([](const void *erased, Args... args) -> Result {
          return (*static_cast<const Callable *>(erased))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

private:
  const void *callable_;
  Result (*call_)(const void *, Args...);
};

} // namespace dtc
