#pragma once

#include "runtime/comm/group.h"

namespace dtc::api {

/// The ranks that run the plan in the file `path`: `solo` if it has only one. Otherwise this
/// process joins its launcher's job, and stays in it until it exits.
Group &ranksFor(const std::string &path, SoloGroup &solo);

} // namespace dtc::api
