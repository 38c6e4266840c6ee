#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace dtc {

/// What dtc-run's command line says.
struct RunOptions {
  std::string plan;
  /// The run's folder.
  std::string out;
  /// "KEY=VALUE".
  std::vector<std::string> overrides;
  /// For each rank.
  std::optional<int> threads;
  std::optional<int64_t> stopAfter;
  bool resume = false;
};

} // namespace dtc
