// summary.json.
#pragma once

#include "runtime/checkpoint/manifest.h"
#include "runtime/executor/executor.h"

namespace dtc {

struct Summary {
  /// The last one that was done.
  int64_t steps = 0;
  int64_t totalSteps = 0;
  double seconds = 0;
  double examplesPerSecond = 0;
  /// The parts of `seconds` for which steps waited for data, and training waited for saves.
  double dataSeconds = 0;
  double saveSeconds = 0;
  bool savesInBackground = false;
  std::optional<Progress::Best> best;
};

/// Every rank calls this, to add its memory and its device. The first one writes the file.
void writeSummary(const std::string &path, const Summary &summary, const Executor &executor);

} // namespace dtc
