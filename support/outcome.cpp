#include "support/outcome.h"

#include "support/error.h"

#include <cstdio>
#include <system_error>

namespace dtc {

Outcome Outcome::of(const std::exception &exception) {
  if (dynamic_cast<const InputError *>(&exception))
    return {ExitStatus::BadInput, exception.what()};
  if (dynamic_cast<const RunError *>(&exception) ||
      dynamic_cast<const std::system_error *>(&exception))
    return {ExitStatus::Failed, exception.what()};
  if (dynamic_cast<const std::bad_alloc *>(&exception))
    return {ExitStatus::Failed, "out of memory"};
  return {ExitStatus::Failed, fmt::format("internal fault in dtc: {}", exception.what())};
}

int Outcome::report() const {
  if (!error.empty())
    std::fputs(fmt::format("error: {}\n", error).c_str(), stderr);
  return static_cast<int>(status);
}

} // namespace dtc
