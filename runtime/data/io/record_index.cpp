#include "runtime/data/io/record_index.h"

#include "runtime/data/parallel_for.h"

namespace dtc::data {

RecordIndex::RecordIndex(const std::vector<std::string> &paths, const Scan &scan,
                         const std::function<void(const Damage &)> &damaged)
    : ranges_(paths.front()) {
  // A scan mostly waits for small reads, so several overlap even on few cores.
  constexpr int64_t kScansAtOnce = 8;
  struct Result {
    std::optional<Spool> ranges;
    std::optional<Damage> damage;
  };
  for (int64_t first = 0; first < std::ssize(paths); first += kScansAtOnce) {
    std::vector<Result> results(std::min(kScansAtOnce, std::ssize(paths) - first));
    parallelFor(std::ssize(results), kScansAtOnce, [&](int64_t i) {
      const FileBytes file(paths[first + i]);
      Spool &ranges = results[i].ranges.emplace(file.name());
      try {
        scan(file, [&](Range range) { ranges.appendValue(range); });
      } catch (const Damage &damage) {
        results[i].damage = Damage("{}: {}", file.name(), damage.what());
      }
    });
    for (const Result &result : results) {
      if (result.damage)
        damaged(*result.damage);
      files_.push_back(std::make_unique<FileBytes>(result.ranges->name(), paths.size()));
      firsts_.push_back(size());
      ranges_.appendAll(*result.ranges);
    }
  }
}

RecordIndex::Record RecordIndex::operator[](int64_t index) const {
  const int64_t file = std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
  return {ranges_.valueAt<Range>(index * static_cast<int64_t>(sizeof(Range))), files_[file].get(),
          index - firsts_[file]};
}

} // namespace dtc::data
