#include "report/profile/profile.h"

#include <algorithm>
#include <filesystem>
#include <fmt/format.h>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>

namespace dtc {
namespace {

using nlohmann::ordered_json;
using Row = Profile::Row;

void addTo(Profile::Timing &total, const Profile::Timing &part) {
  total.calls += part.calls;
  total.seconds += part.seconds;
}

template <typename Entry>
void putSlowestFirst(std::vector<Entry> &entries) {
  std::ranges::stable_sort(entries, std::greater(),
                           [](const Entry &e) { return e.timing.seconds; });
}

/// The commands of one row, while they are being added up.
struct Group {
  Row row;
  std::vector<double> secondsByRank;
  std::map<std::pair<std::string, std::string>, Profile::Timing> sites;
};

Row emptyRow(const fb::CommandT &command, const fb::PlanT &plan, const DeviceModel &ceilings) {
  const Work work = Work::of(command, plan);
  const auto *launch = command.action.AsLaunch();
  return {.name = operationOf(command, plan),
          .kind = work.kind,
          .shape = work.shape,
          .phase = nameOf(command.phase),
          .flopsCeiling = launch ? arithmeticRateOf(*plan.kernels[launch->kernel], ceilings) : 0,
          .bytesCeiling = launch || command.action.AsCopy() ? ceilings.memoryBytesPerSecond : 0};
}

/// One row for each value of `key`, under that name. Its ceilings are those of its parts, each
/// for its share of the time.
std::vector<Row> totalsBy(const std::vector<Row> &rows, std::string Row::*key) {
  std::vector<Row> totals;
  for (const Row &row : rows) {
    auto total = std::ranges::find(totals, row.*key, &Row::name);
    if (total == totals.end())
      total = totals.insert(total, {.name = row.*key});
    addTo(total->timing, row.timing);
    // What a transfer moves does not count against the memory's speed.
    if (row.bytesCeiling > 0 || key == &Row::kind)
      total->bytes += row.bytes;
    total->flops += row.flops;
    total->flopsCeiling += row.flopsCeiling * row.timing.seconds;
    total->bytesCeiling += row.bytesCeiling * row.timing.seconds;
  }
  for (Row &total : totals)
    if (total.timing.seconds > 0) {
      total.flopsCeiling /= total.timing.seconds;
      total.bytesCeiling /= total.timing.seconds;
    }
  putSlowestFirst(totals);
  return totals;
}

/// Nothing where either is 0.
std::optional<double> quotient(std::optional<double> amount, double by) {
  return amount > 0 && by > 0 ? std::optional(*amount / by) : std::nullopt;
}

struct Rates {
  explicit Rates(const Row &row)
      : flops(quotient(row.flops, row.timing.seconds)),
        ofFlopsCeiling(quotient(flops, row.flopsCeiling)),
        bytes(quotient(row.bytes, row.timing.seconds)),
        ofBytesCeiling(quotient(bytes, row.bytesCeiling)) {}

  std::optional<double> flops, ofFlopsCeiling, bytes, ofBytesCeiling;
};

//===--- Text ---===//

std::vector<std::string> partsOf(const std::string &path) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(path, '.'))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// A glob for the modules that are like the slowest, such as "blocks.*.mlp", and how many are not.
std::string modulesOf(const Row &row) {
  std::vector<std::string> glob = partsOf(row.sites.front().module);
  int64_t others = 0;
  for (const Profile::Site &site : row.sites) {
    const std::vector<std::string> parts = partsOf(site.module);
    if (parts.size() != glob.size()) {
      ++others;
      continue;
    }
    for (size_t i = 0; i < parts.size(); ++i)
      if (parts[i] != glob[i])
        glob[i] = "*";
  }
  return fmt::format("{}{}", fmt::join(glob, "."), others > 0 ? fmt::format(" +{}", others) : "");
}

/// "model.dt:12" for "/home/me/model.dt:12:9".
std::string lineOf(const std::string &source) {
  return std::filesystem::path(source.substr(0, source.rfind(':'))).filename();
}

using Cells = std::vector<std::string>;
constexpr size_t kNumericColumns = 7;

Cells headings(const Cells &words) {
  Cells cells = {"step", "ms", "calls", "GFLOP/s", "peak", "GB/s", "peak"};
  cells.insert(cells.end(), words.begin(), words.end());
  return cells;
}

Cells cellsOf(const Row &row, double stepSeconds, const Cells &words) {
  auto giga = [](std::optional<double> rate) {
    return rate ? fmt::format("{:.1f}", *rate / 1e9) : "";
  };
  auto percent = [](std::optional<double> share) {
    return share ? fmt::format("{:.0f}%", 100 * *share) : "";
  };
  const Rates rates(row);
  Cells cells = {fmt::format("{:.1f}%", 100 * row.timing.seconds / stepSeconds),
                 fmt::format("{:.3f}", 1e3 * row.timing.seconds),
                 row.timing.calls > 0 ? fmt::format("{:.6g}", row.timing.calls) : "",
                 giga(rates.flops),
                 percent(rates.ofFlopsCeiling),
                 giga(rates.bytes),
                 percent(rates.ofBytesCeiling)};
  cells.insert(cells.end(), words.begin(), words.end());
  return cells;
}

std::string aligned(const std::vector<Cells> &table) {
  std::vector<size_t> widths(table.front().size());
  for (const Cells &cells : table)
    for (size_t i = 0; i < cells.size(); ++i)
      widths[i] = std::max(widths[i], cells[i].size());
  std::string text;
  for (const Cells &cells : table) {
    for (size_t i = 0; i < cells.size(); ++i)
      text += i < kNumericColumns ? fmt::format("{:>{}}  ", cells[i], widths[i])
                                  : fmt::format("{:<{}}  ", cells[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

//===--- JSON ---===//

ordered_json figuresOf(const Row &row, double stepSeconds) {
  auto orNull = [](std::optional<double> value) {
    return value ? ordered_json(*value) : ordered_json();
  };
  const Rates rates(row);
  return {{"calls", row.timing.calls},
          {"seconds", row.timing.seconds},
          {"share_of_step", row.timing.seconds / stepSeconds},
          {"flops", row.flops},
          {"flops_per_second", orNull(rates.flops)},
          {"share_of_flops_ceiling", orNull(rates.ofFlopsCeiling)},
          {"bytes", row.bytes},
          {"bytes_per_second", orNull(rates.bytes)},
          {"share_of_bytes_ceiling", orNull(rates.ofBytesCeiling)}};
}

} // namespace

void Profile::add(const fb::PlanT &plan, const std::vector<const fb::CommandT *> &commands,
                  const std::vector<Measurement> &measurements) {
  ranks = std::ssize(measurements);
  const double weight = 1 / static_cast<double>(ranks);
  for (const Measurement &rank : measurements) {
    stepSeconds += weight * rank.stepSeconds;
    dataSeconds += weight * rank.dataSeconds;
  }
  double busySeconds = 0;
  std::map<std::pair<std::string, fb::Phase>, Group> groups;
  for (size_t i = 0; i < commands.size(); ++i) {
    const fb::CommandT &command = *commands[i];
    Timing mean;
    for (const Measurement &rank : measurements)
      addTo(mean, rank.commands[i]);
    if (mean.calls == 0)
      continue;
    mean = {mean.calls / static_cast<double>(ranks), mean.seconds * weight};
    Group &group = groups[{operationOf(command, plan), command.phase}];
    if (group.sites.empty())
      group = {emptyRow(command, plan, ceilings), std::vector<double>(ranks)};
    for (int64_t rank = 0; rank < ranks; ++rank)
      group.secondsByRank[rank] += measurements[rank].commands[i].seconds;
    addTo(group.row.timing, mean);
    addTo(group.sites[{command.module_, command.source}], mean);
    group.row.flops += mean.calls * static_cast<double>(command.flops);
    group.row.bytes += mean.calls * static_cast<double>(Work::of(command, plan).bytes);
    busySeconds += command.stream == fb::Stream::Compute ? mean.seconds : 0;
  }
  // A GPU computes while the host waits for the next batch.
  const double restSeconds = std::max(stepSeconds - busySeconds, 0.0);
  dataSeconds = std::min(dataSeconds, restSeconds);
  idleSeconds = restSeconds - dataSeconds;

  for (auto &[key, group] : groups) {
    Row &row = rows.emplace_back(std::move(group.row));
    row.slowestRankSeconds = std::ranges::max(group.secondsByRank);
    for (const auto &[place, timing] : group.sites)
      row.sites.push_back({place.first, place.second, timing});
    putSlowestFirst(row.sites);
  }
  putSlowestFirst(rows);
}

std::string Profile::asText() const {
  constexpr size_t kMostRows = 40;
  std::vector<Cells> kernels = {headings({"phase", "kernel", "shape", "module", "source"})};
  Row rest;
  for (const Row &row : rows)
    if (kernels.size() <= kMostRows)
      kernels.push_back(cellsOf(
          row, stepSeconds,
          {row.phase, row.name, row.shape, modulesOf(row), lineOf(row.sites.front().source)}));
    else
      addTo(rest.timing, row.timing);
  if (rows.size() > kMostRows)
    kernels.push_back(
        cellsOf(rest, stepSeconds, {"", fmt::format("{} more", rows.size() - kMostRows)}));

  std::vector<Cells> totals = {headings({"total"})};
  for (std::string Row::*key : {&Row::phase, &Row::kind}) {
    for (const Row &total : totalsBy(rows, key))
      totals.push_back(cellsOf(total, stepSeconds, {total.name}));
    totals.emplace_back();
  }
  totals.push_back(cellsOf({.timing = {0, dataSeconds}}, stepSeconds, {"waiting for data"}));
  totals.push_back(cellsOf({.timing = {0, idleSeconds}}, stepSeconds, {"between kernels"}));

  const std::string peaks =
      ceilings.name == "measured"
          ? fmt::format("Measured peaks: {:.0f} GFLOP/s", ceilings.f32 / 1e9)
          : fmt::format("The maker's peaks for {}: {:.0f}, {:.0f} and {:.0f} GFLOP/s in f32, TF32 "
                        "and 16 bits,",
                        ceilings.name, ceilings.f32 / 1e9, ceilings.tf32 / 1e9,
                        ceilings.half / 1e9);
  return fmt::format("A step takes {:.3f} ms, the mean of {} on {}{}\n{} and {:.1f} GB/s\n\n{}\n{}",
                     1e3 * stepSeconds, steps,
                     ranks > 1 ? fmt::format("each of {} ranks of ", ranks) : "", device, peaks,
                     ceilings.memoryBytesPerSecond / 1e9, aligned(kernels), aligned(totals));
}

std::string Profile::asJson() const {
  auto totals = [&](std::string Row::*key) {
    ordered_json object = ordered_json::object();
    for (const Row &total : totalsBy(rows, key))
      object[total.name] = figuresOf(total, stepSeconds);
    return object;
  };
  ordered_json kernels = ordered_json::array();
  for (const Row &row : rows) {
    ordered_json entry = {
        {"name", row.name}, {"kind", row.kind}, {"shape", row.shape}, {"phase", row.phase}};
    entry.update(figuresOf(row, stepSeconds));
    entry["slowest_rank_seconds"] = row.slowestRankSeconds;
    for (const Site &site : row.sites)
      entry["sites"].push_back({{"module", site.module},
                                {"source", site.source},
                                {"calls", site.timing.calls},
                                {"seconds", site.timing.seconds}});
    kernels.push_back(std::move(entry));
  }
  const ordered_json report = {
      {"device", device},
      {"ranks", ranks},
      {"steps", steps},
      {"step_seconds", stepSeconds},
      {"data_seconds", dataSeconds},
      {"idle_seconds", idleSeconds},
      {"ceilings",
       {{"source", ceilings.name},
        {"flops_per_second",
         {{"f32", ceilings.f32}, {"tf32", ceilings.tf32}, {"16_bits", ceilings.half}}},
        {"bytes_per_second", ceilings.memoryBytesPerSecond}}},
      {"phases", totals(&Row::phase)},
      {"kinds", totals(&Row::kind)},
      {"kernels", kernels}};
  return report.dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

} // namespace dtc
