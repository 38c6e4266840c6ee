#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/comm/group.h"

namespace dtc::api {

/// The ranks that run `plan`, which messages call `path`: `solo` if it has only one. Otherwise this
/// process joins its launcher's job, and stays in it until it exits.
Group &ranksFor(const fb::PlanT &plan, const std::string &path, SoloGroup &solo);

} // namespace dtc::api
