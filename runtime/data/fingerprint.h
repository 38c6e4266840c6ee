// Tells whether a data set is still the one that a run began with.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/examples.h"

namespace dtc::data {

/// A checksum for each prepared field. They cover the examples as the files hold them, so they do
/// not depend on paths, dates or transforms. A set that would take more than about a second
/// to read is sampled at even distances, so that a run starts quickly on any data.
std::map<std::string, uint64_t> fingerprintOf(const Dataset &dataset, const Examples &examples);

} // namespace dtc::data
