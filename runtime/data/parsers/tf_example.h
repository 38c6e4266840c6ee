// TensorFlow's `Example` message. Its few fields are read from protobuf's wire format in place.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

namespace dtc::data {

/// The first value of a feature, if it is a list of strings or of integers.
struct Feature {
  std::optional<std::string_view> bytes;
  std::optional<int64_t> integer;
};

/// The features by name, as views of `message`. Throws Damage.
std::map<std::string_view, Feature> parseExample(std::string_view message);

} // namespace dtc::data
