// --trace: a timeline of all ranks, in the Trace Event format that Perfetto and Chrome read.
#pragma once

#include "runtime/executor/executor.h"
#include "support/file.h"

#include <chrono>

namespace dtc {

class Trace {
public:
  using Clock = std::chrono::steady_clock;
  /// What the loop itself does.
  enum class Activity : uint8_t { Step, Evaluation, Save };

  /// Starts to record the commands of training steps. All ranks construct one together.
  Trace(const std::string &path, Executor &executor);

  /// Records an activity that ends now.
  void add(Activity activity, int64_t step, Clock::time_point start);
  /// Every rank calls this, once, with no step unfinished. The first writes the file.
  void finish();

private:
  /// In seconds since the start, which all ranks passed at about the same moment.
  struct Slice {
    /// The number of a command among those of a step; or, from -1 down, an activity.
    int64_t what = 0;
    int64_t step = 0;
    double begin = 0;
    double end = 0;
  };

  void write(const std::vector<std::string> &slicesByRank,
             const std::vector<const fb::CommandT *> &commands);

  Executor &executor_;
  std::optional<AtomicFile> file_;
  Clock::time_point origin_;
  std::vector<Slice> slices_;
};

} // namespace dtc
