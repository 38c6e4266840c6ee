#include "api/cpp/errors.h"

#include "runtime/comm/group.h"
#include "runtime/comm/timeout.h"
#include "support/outcome.h"

namespace dtc {

Error::Error(const std::string &message, bool isBadInput)
    : std::runtime_error(message), isBadInput_(isBadInput) {}

Error::~Error() = default;

void api::rethrowAsError() {
  try {
    throw;
  } catch (const PeerFailed &failure) {
    throw Error(failure.what(), /*isBadInput=*/false);
  } catch (const Stalled &) {
    throw Error("the other ranks did not make the same call within DTC_TIMEOUT",
                /*isBadInput=*/false);
  } catch (const std::exception &exception) {
    const Outcome outcome = Outcome::of(exception);
    throw Error(outcome.error, outcome.status == ExitStatus::BadInput);
  }
}

} // namespace dtc
