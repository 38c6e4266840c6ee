// The file is a TFRecord stream of tensorflow.Event messages.
#include "runtime/train/tensorboard.h"

#include "support/crc32c.h"
#include "support/error.h"

#include <fcntl.h>
#include <filesystem>
#include <protozero/pbf_writer.hpp>

namespace dtc {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;

// Field numbers, from event.proto, summary.proto and tensor.proto.
constexpr int kEventWallTime = 1, kEventStep = 2, kEventFileVersion = 3, kEventSummary = 5,
              kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1, kSummaryValue = 1;
constexpr int kValueTag = 1, kValueSimpleValue = 2, kValueTensor = 8, kValueMetadata = 9;
constexpr int kMetadataPluginData = 1, kPluginName = 1;
constexpr int kTensorType = 1, kTensorShape = 2, kTensorStrings = 8;
// Values of enumerations.
constexpr int kSessionStart = 1, kStringType = 7;

template <typename T>
std::string rawBytes(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

double secondsSinceEpoch() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// Readers take the files in the order of their names.
std::string nextFileIn(const std::string &folder) {
  std::error_code error;
  if (fs::create_directories(folder, error); error)
    throw RunError("{}: cannot create the folder: {}", folder, error.message());
  return fmt::format("{}/events.out.tfevents.{:.0f}.dtc.{:05}", folder, secondsSinceEpoch(),
                     std::distance(fs::directory_iterator(folder, error), {}));
}

} // namespace

TensorBoardFile::TensorBoardFile(const std::string &folder, int64_t startStep)
    : path_(nextFileIn(folder)),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_)
    throw RunError("{}: cannot write: {}", path_, systemError());
  addEvent(0, kEventFileVersion, "brain.Event:2");
  std::string log;
  pbf_writer(log).add_enum(kSessionLogStatus, kSessionStart);
  addEvent(startStep + 1, kEventSessionLog, log);
}

TensorBoardFile::~TensorBoardFile() {
  try {
    flush();
  } catch (const RunError &) { // NOLINT(bugprone-empty-catch)
    // A run that ends well has flushed, so this one has an error of its own to report.
  }
}

void TensorBoardFile::addEvent(int64_t step, int field, const std::string &bytes) {
  std::string event;
  pbf_writer writer(event);
  writer.add_double(kEventWallTime, secondsSinceEpoch());
  writer.add_int64(kEventStep, step);
  writer.add_bytes(field, bytes);
  const std::string length = rawBytes<uint64_t>(event.size());
  pending_ += length + rawBytes(maskedCrc32c(length)) + event + rawBytes(maskedCrc32c(event));
  constexpr size_t kMostPendingBytes = size_t{64} << 10;
  if (pending_.size() > kMostPendingBytes || std::chrono::steady_clock::now() >= nextFlush_)
    flush();
}

void TensorBoardFile::append(const Record &record) {
  std::string summary;
  pbf_writer values(summary);
  auto add = [&](const std::string &name, double number) {
    pbf_writer value(values, kSummaryValue);
    value.add_string(kValueTag, record.split + "/" + name);
    value.add_float(kValueSimpleValue, static_cast<float>(number));
  };
  for (const auto &[name, count] : record.counts)
    add(name, static_cast<double>(count));
  for (const auto &[name, value] : record.values)
    add(name, value);
  if (record.isSkipped)
    add("skipped", 1);
  addEvent(record.step, kEventSummary, summary);
}

void TensorBoardFile::appendText(int64_t step, std::string_view tag, std::string_view markdown) {
  std::string summary;
  pbf_writer values(summary);
  pbf_writer value(values, kSummaryValue);
  value.add_string(kValueTag, tag.data(), tag.size());
  pbf_writer metadata(value, kValueMetadata);
  pbf_writer(metadata, kMetadataPluginData).add_string(kPluginName, "text");
  metadata.commit();
  pbf_writer tensor(value, kValueTensor);
  tensor.add_enum(kTensorType, kStringType);
  tensor.add_message(kTensorShape, std::string());
  tensor.add_bytes(kTensorStrings, markdown.data(), markdown.size());
  tensor.commit();
  value.commit();
  addEvent(step, kEventSummary, summary);
}

void TensorBoardFile::flush() {
  nextFlush_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  writeAll(file_, path_, std::exchange(pending_, {}));
}

} // namespace dtc
