// TensorFlow's `Example` message, read in place.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

namespace dtc::data {

/// The values of a feature, if it is a list of strings or of integers.
struct Feature {
  std::vector<std::string_view> strings;
  std::vector<int64_t> integers;
};

/// The features by name, as views of `message`. Throws Damage.
std::map<std::string_view, Feature> parseExample(std::string_view message);

} // namespace dtc::data
