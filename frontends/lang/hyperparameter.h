// Numbers of the recipe that a program reads at run time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace dtc::lang {

/// In the order in which plans store them.
enum class Comparison : uint8_t { Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual };

/// A fact that the program relies on: `value comparison bound`.
struct Guard {
  Comparison comparison;
  double bound;
  /// Why another value is wrong; empty if it is allowed, but needs another program.
  std::string message;

  bool operator==(const Guard &) const = default;
};

struct Hyperparameter {
  /// Such as "optimizer.betas.0".
  std::string key;
  double value;
  /// Where the recipe sets it.
  std::string origin;
  std::vector<Guard> guards;
};

} // namespace dtc::lang
