#pragma once

#include <string>

namespace dtc {

/// `readTextFile` for a recipe or a model, which is refused unread if nobody would write that much.
std::string readSourceFile(const std::string &path);

} // namespace dtc
