#pragma once

#include "dtc/dtc.h"

namespace dtc::api {

/// Throws the exception that is being handled again, as the API's Error.
[[noreturn]] void rethrowAsError();

/// Lets nothing but an Error out of `body`.
template <typename Body>
decltype(auto) translatingErrors(const Body &body) {
  try {
    return body();
  } catch (const std::exception &) {
    rethrowAsError();
  }
}

} // namespace dtc::api
