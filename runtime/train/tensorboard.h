#pragma once

#include "runtime/train/metrics_file.h"

#include <chrono>

namespace dtc {

/// One event file of TensorBoard's, with a scalar "SPLIT/NAME" for each value of each record.
class TensorBoardFile {
public:
  /// Adds a file to `folder`. It tells readers to drop what earlier files say after `startStep`.
  TensorBoardFile(const std::string &folder, int64_t startStep);
  TensorBoardFile(const TensorBoardFile &) = delete;
  TensorBoardFile &operator=(const TensorBoardFile &) = delete;
  ~TensorBoardFile();

  void append(const Record &record);
  /// Shows `markdown` in the "Text" tab.
  void appendText(int64_t step, std::string_view tag, std::string_view markdown);
  /// Hands all events so far to the operating system.
  void flush();

private:
  /// `bytes` are the string or the encoded message in that field of the Event.
  void addEvent(int64_t step, int field, const std::string &bytes);

  std::string path_;
  Descriptor file_;
  std::string pending_;
  std::chrono::steady_clock::time_point nextFlush_;
};

} // namespace dtc
