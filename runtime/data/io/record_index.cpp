#include "runtime/data/io/record_index.h"

#include "runtime/data/io/unpacker.h"
#include "runtime/data/parallel_for.h"

namespace dtc::data {
namespace {

/// A copy of a file at the end of a spool.
class SpooledBytes final : public Bytes {
public:
  SpooledBytes(const Bytes &file, Spool &spool)
      : Bytes(file.name()), spool_(spool), start_(spool.size()), size_(file.size()) {
    spool.appendAll(file);
  }
  int64_t size() const override { return size_; }

private:
  void copy(int64_t offset, int64_t count, void *target) const override {
    spool_.read(start_ + offset, count, target);
  }

  const Spool &spool_;
  int64_t start_, size_;
};

/// Leaves `contents` empty unless the file is compressed. Returns the damage that ends them early.
std::optional<Damage> unpack(const std::string &path, std::optional<Spool> &contents) {
  Unpacker stream(path);
  if (!stream.isPacked())
    return std::nullopt;
  contents.emplace(path);
  std::vector<char> part(1 << 16);
  try {
    while (const int64_t count = stream.read(part.data(), std::ssize(part)))
      contents->append(part.data(), count);
  } catch (const InputError &error) {
    return Damage("{}", error.what());
  }
  return std::nullopt;
}

} // namespace

RecordIndex::RecordIndex(const std::vector<std::string> &paths, const Scan &scan,
                         const std::function<void(const Damage &)> &damaged, bool unpacks)
    : unpacked_(paths.front()), ranges_(paths.front()) {
  // A scan mostly waits for small reads, so several overlap even on few cores.
  constexpr int64_t kScansAtOnce = 8;
  struct Result {
    std::optional<Spool> ranges, contents;
    std::optional<Damage> damage;
  };
  for (int64_t first = 0; first < std::ssize(paths); first += kScansAtOnce) {
    std::vector<Result> results(std::min(kScansAtOnce, std::ssize(paths) - first));
    parallelFor(std::ssize(results), kScansAtOnce, [&](int64_t i) {
      Result &result = results[i];
      const FileBytes file(paths[first + i]);
      Spool &ranges = result.ranges.emplace(file.name());
      if (unpacks)
        result.damage = unpack(file.name(), result.contents);
      try {
        scan(result.contents ? static_cast<const Bytes &>(*result.contents) : file,
             [&](Range range) { ranges.appendValue(range); });
      } catch (const Damage &damage) {
        if (!result.damage)
          result.damage = Damage("{}: {}", file.name(), damage.what());
      }
    });
    for (const Result &result : results) {
      if (result.damage)
        damaged(*result.damage);
      if (result.contents)
        files_.push_back(std::make_unique<SpooledBytes>(*result.contents, unpacked_));
      else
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
