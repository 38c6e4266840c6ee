#include "runtime/train/metrics_file.h"

#include "support/error.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fcntl.h>
#include <fstream>
#include <nlohmann/json.hpp>
#include <unistd.h>

namespace dtc {
namespace {

using nlohmann::ordered_json;

constexpr std::array<std::string_view, 3> kOtherSplits = {"epoch", "validation", "test"};

std::optional<Record> parseRecord(const std::string &line) {
  const ordered_json object = ordered_json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!object.contains("split") || !object["split"].is_string() || !object.contains("step") ||
      !object["step"].is_number_integer())
    return std::nullopt;
  Record record{object["split"], object["step"]};
  for (const auto &[name, value] : object.get_ref<const ordered_json::object_t &>())
    if ((value.is_number() && name != "step") || value.is_null())
      record.values.emplace_back(name, value.is_null() ? std::nan("") : value.get<double>());
  record.isSkipped = object.contains("skipped") && object["skipped"] == true;
  const bool complete = record.split == "train"
                            ? record.isSkipped || std::isfinite(valueOf(record.values, "loss"))
                            : std::ranges::count(kOtherSplits, record.split) > 0;
  return complete ? std::optional(record) : std::nullopt;
}

} // namespace

std::string Record::toJson() const {
  std::string line = fmt::format(R"({{"split": "{}", "step": {})", split, step);
  auto add = [&](const ordered_json &name, const ordered_json &value) {
    line +=
        fmt::format(", {}: {}", name.dump(-1, ' ', false, ordered_json::error_handler_t::replace),
                    value.dump());
  };
  for (const auto &[name, count] : counts)
    add(name, count);
  for (const auto &[name, value] : values)
    add(name, value);
  if (isSkipped)
    add("skipped", true);
  return line + "}";
}

MetricsFile::MetricsFile(std::string path, int64_t step, FunctionRef<bool(const Record &)> keeps)
    : path_(std::move(path)),
      file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (!file_)
    throw InputError("{}: cannot write: {}", path_, systemError());
  int64_t keptBytes = 0;
  bool endsLine = true;
  std::ifstream lines(path_, std::ios::binary);
  int64_t readBytes = 0, number = 0, keptStep = 0;
  for (std::string line; step > 0 && std::getline(lines, line);) {
    readBytes += std::ssize(line) + (lines.eof() ? 0 : 1);
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos)
      continue;
    const std::optional<Record> record = parseRecord(line);
    // The lines up to a checkpoint were on disk before it, so only later ones can be torn.
    if (!record && keptStep < step)
      throw InputError("{}:{}: not a line as dtc-run writes them; mend or remove the line, or move "
                       "the file away",
                       path_, number);
    // The test set is evaluated after the last checkpoint, so a resumed run does that again.
    if (!record || record->step > step || record->split == "test" || !keeps(*record))
      break;
    keptStep = record->step;
    keptBytes = readBytes;
    endsLine = !lines.eof();
  }
  if (ftruncate(file_.get(), keptBytes) != 0)
    throw RunError("{}: cannot write: {}", path_, systemError());
  if (!endsLine)
    writeAll(file_, path_, "\n");
}

void MetricsFile::append(const Record &record) { writeAll(file_, path_, record.toJson() + "\n"); }

void MetricsFile::sync() {
  if (fdatasync(file_.get()) != 0)
    throw RunError("{}: cannot write: {}", path_, systemError());
}

} // namespace dtc
