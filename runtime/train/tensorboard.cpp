// The file is a TFRecord stream of tensorflow.Event messages. Few of their fields are needed, so
// they are encoded here, which spares dtc-run a protobuf library.
#include "runtime/train/tensorboard.h"

#include "support/crc32c.h"
#include "support/error.h"

#include <fcntl.h>
#include <filesystem>

namespace dtc {
namespace {

namespace fs = std::filesystem;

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

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7)
    bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string integerField(int number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string doubleField(int number, double value) {
  return varint(number << 3 | 1) + rawBytes(value);
}
std::string floatField(int number, float value) {
  return varint(number << 3 | 5) + rawBytes(value);
}
/// For a string or a message.
std::string bytesField(int number, std::string_view bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + std::string(bytes);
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
  addEvent(0, bytesField(kEventFileVersion, "brain.Event:2"));
  addEvent(startStep + 1,
           bytesField(kEventSessionLog, integerField(kSessionLogStatus, kSessionStart)));
}

TensorBoardFile::~TensorBoardFile() {
  try {
    flush();
  } catch (const RunError &) { // NOLINT(bugprone-empty-catch)
    // A run that ends well has flushed, so this one has an error of its own to report.
  }
}

void TensorBoardFile::addEvent(int64_t step, const std::string &what) {
  const std::string event =
      doubleField(kEventWallTime, secondsSinceEpoch()) + integerField(kEventStep, step) + what;
  const std::string length = rawBytes<uint64_t>(event.size());
  pending_ += length + rawBytes(maskedCrc32c(length)) + event + rawBytes(maskedCrc32c(event));
  constexpr size_t kMostPendingBytes = size_t{64} << 10;
  if (pending_.size() > kMostPendingBytes || std::chrono::steady_clock::now() >= nextFlush_)
    flush();
}

void TensorBoardFile::append(const Record &record) {
  std::string summary;
  auto add = [&](const std::string &name, double value) {
    summary +=
        bytesField(kSummaryValue, bytesField(kValueTag, record.split + "/" + name) +
                                      floatField(kValueSimpleValue, static_cast<float>(value)));
  };
  for (const auto &[name, count] : record.counts)
    add(name, static_cast<double>(count));
  for (const auto &[name, value] : record.values)
    add(name, value);
  if (record.isSkipped)
    add("skipped", 1);
  addEvent(record.step, bytesField(kEventSummary, summary));
}

void TensorBoardFile::appendText(int64_t step, std::string_view tag, std::string_view markdown) {
  const std::string plugin = bytesField(kMetadataPluginData, bytesField(kPluginName, "text"));
  const std::string tensor = integerField(kTensorType, kStringType) + bytesField(kTensorShape, "") +
                             bytesField(kTensorStrings, markdown);
  const std::string value = bytesField(kValueTag, tag) + bytesField(kValueMetadata, plugin) +
                            bytesField(kValueTensor, tensor);
  addEvent(step, bytesField(kEventSummary, bytesField(kSummaryValue, value)));
}

void TensorBoardFile::flush() {
  nextFlush_ = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  writeAll(file_, path_, std::exchange(pending_, {}));
}

} // namespace dtc
