#include "support/versions.h"

#include <fmt/core.h>

namespace dtc {

const char *releaseVersion() { return DTC_VERSION; }

std::string versionText(const std::string &program) {
  return fmt::format("{} {}\nformats: recipe {}, model {}, plan {}, checkpoint {}", program,
                     releaseVersion(), kRecipeFormatVersion, kModelFormatVersion,
                     kPlanFormatVersion, kCheckpointFormatVersion);
}

} // namespace dtc
