#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dtc {

/// The candidate that `name` is most likely a misspelling of, if any is close.
std::optional<std::string> nearestName(std::string_view name,
                                       const std::vector<std::string> &candidates);

/// "; did you mean 'NEAREST'?" to end a message with, or "" if no candidate is close.
std::string didYouMean(std::string_view name, const std::vector<std::string> &candidates);

} // namespace dtc
