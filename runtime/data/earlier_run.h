#pragma once

#include <cstdint>
#include <string>

namespace dtc::data {

/// The run whose state a job takes. The words and the classes that it kept keep their numbers.
struct EarlierRun {
  enum class Use : uint8_t {
    /// Data with classes that it did not know is a new task, and is numbered afresh.
    StartFrom,
    /// Such data is refused.
    Resume,
    /// Its classes hold even where the training data has changed or gone.
    Evaluate,
  };

  /// Empty if there is none.
  std::string folder;
  Use use = Use::StartFrom;
};

} // namespace dtc::data
