// metrics.jsonl.
#pragma once

#include "runtime/run/metrics.h"
#include "support/file.h"
#include "support/function_ref.h"

namespace dtc {

/// One line.
struct Record {
  /// "train", "epoch", "validation" or "test".
  std::string split;
  int64_t step = 0;
  /// Whole numbers, such as "epoch".
  std::vector<std::pair<std::string, int64_t>> counts;
  /// One that is not finite is written as null.
  Metrics values;
  /// Written only if true.
  bool isSkipped = false;

  /// Without the end of the line.
  std::string toJson() const;
};

class MetricsFile {
public:
  /// Continues the file after `step`. It offers to `keeps` the lines that an unbroken run would
  /// have written by then, until that declines one, and cuts off the rest. Damage in those lines is
  /// an InputError.
  MetricsFile(std::string path, int64_t step, FunctionRef<bool(const Record &)> keeps);

  void append(const Record &record);
  /// Makes the lines so far survive a power cut.
  void sync();

private:
  std::string path_;
  Descriptor file_;
};

} // namespace dtc
