#include "runtime/train/trace.h"

#include "report/cost/work.h"

#include <array>
#include <cmath>
#include <cstring>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

namespace dtc {
namespace {

using nlohmann::json;

/// Each stream has the track after its number.
constexpr int kLoopTrack = 0;
constexpr std::array kActivities = {"step", "evaluation", "save"};

json eventOf(const fb::CommandT &command, const fb::PlanT &plan) {
  const std::string operation = operationOf(command, plan);
  return {{"name", command.module_.empty() ? operation : command.module_},
          {"cat", nameOf(command.phase)},
          {"tid", static_cast<int>(command.stream) + 1},
          {"args", {{"op", operation}, {"source", command.source}, {"flops", command.flops}}}};
}

json naming(const char *kind, int rank, int track, const std::string &name) {
  return {{"ph", "M"}, {"name", kind}, {"pid", rank}, {"tid", track}, {"args", {{"name", name}}}};
}

} // namespace

Trace::Trace(const std::string &path, Executor &executor) : executor_(executor) {
  if (executor.ranks().rank() == 0)
    file_.emplace(path);
  executor.ranks().barrier();
  executor.beginTiming();
  origin_ = Clock::now();
}

void Trace::add(Activity activity, int64_t step, Clock::time_point start) {
  using Seconds = std::chrono::duration<double>;
  slices_.push_back({-1 - static_cast<int64_t>(activity), step, Seconds(start - origin_).count(),
                     Seconds(Clock::now() - origin_).count()});
}

void Trace::finish() {
  const std::vector<const fb::CommandT *> commands = executor_.trainingCommands();
  std::unordered_map<const fb::CommandT *, int64_t> numbers;
  for (int64_t number = 0; number < std::ssize(commands); ++number)
    numbers[commands[number]] = number;
  for (const TimedCommand &timed : executor_.endTiming())
    slices_.push_back({numbers.at(timed.command), timed.step, timed.begin, timed.end});
  const std::vector<std::string> all = executor_.ranks().gather(
      {reinterpret_cast<const char *>(slices_.data()), slices_.size() * sizeof(Slice)});
  if (file_)
    write(all, commands);
}

void Trace::write(const std::vector<std::string> &slicesByRank,
                  const std::vector<const fb::CommandT *> &commands) {
  constexpr size_t kBufferBytes = size_t{1} << 20;
  std::string text = R"({"displayTimeUnit": "ms", "traceEvents": [)";
  const char *separator = "\n";
  auto append = [&](const json &event) {
    text += std::exchange(separator, ",\n");
    text += event.dump(-1, ' ', false, json::error_handler_t::replace);
    if (text.size() > kBufferBytes)
      file_->write(std::exchange(text, {}));
  };
  // Whole nanoseconds keep a slice from seeming to overlap the next.
  auto nanoseconds = [](double seconds) { return std::round(seconds * 1e9); };
  for (int rank = 0; rank < std::ssize(slicesByRank); ++rank) {
    append(naming("process_name", rank, kLoopTrack, fmt::format("rank {}", rank)));
    std::set<int> tracks;
    for (size_t at = 0; at < slicesByRank[rank].size(); at += sizeof(Slice)) {
      Slice slice;
      std::memcpy(&slice, &slicesByRank[rank][at], sizeof slice);
      json event = slice.what >= 0 ? eventOf(*commands.at(slice.what), executor_.plan())
                                   : json{{"name", kActivities.at(-1 - slice.what)},
                                          {"cat", "loop"},
                                          {"tid", kLoopTrack}};
      event["args"]["step"] = slice.step;
      event.update({{"ph", "X"},
                    {"pid", rank},
                    {"ts", nanoseconds(slice.begin) / 1e3},
                    {"dur", (nanoseconds(slice.end) - nanoseconds(slice.begin)) / 1e3}});
      if (const int track = event["tid"]; tracks.insert(track).second)
        append(naming("thread_name", rank, track,
                      track == kLoopTrack ? "loop" : nameOf(static_cast<fb::Stream>(track - 1))));
      append(event);
    }
  }
  file_->write(text + "\n]}\n");
  file_->commit();
}

} // namespace dtc
