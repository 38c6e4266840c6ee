// The versions of dtc and of its file formats. docs/compatibility.md says when to raise which.
#pragma once

#include <cstdint>
#include <string>

namespace dtc {

/// Such as "0.1.0".
const char *releaseVersion();
/// What `program --version` prints, without the last line's end.
std::string versionText(const std::string &program);

constexpr int64_t kRecipeFormatVersion = 1;
constexpr int64_t kModelFormatVersion = 1;
constexpr int64_t kPlanFormatVersion = 2;
constexpr int64_t kCheckpointFormatVersion = 1;

} // namespace dtc
