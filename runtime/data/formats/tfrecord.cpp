#include "runtime/data/formats/formats.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/io/record_index.h"
#include "runtime/data/parsers/tf_example.h"
#include "support/crc32c.h"
#include "support/glob.h"

#include <cstring>
#include <fmt/format.h>
#include <fstream>

namespace dtc::data {
namespace {

// A record is its length, a checksum of that, its message, and a checksum of that.
constexpr int64_t kLengthBytes = 8, kChecksumBytes = 4;
constexpr int64_t kHeaderBytes = kLengthBytes + kChecksumBytes;
constexpr int64_t kFrameBytes = kHeaderBytes + kChecksumBytes;

/// Whether the last bytes are the checksum of those before.
bool isIntact(std::string_view bytes) {
  uint32_t stored = 0;
  std::memcpy(&stored, &bytes[bytes.size() - kChecksumBytes], kChecksumBytes);
  return stored == maskedCrc32c(bytes.substr(0, bytes.size() - kChecksumBytes));
}

/// DALI's index has the offset and the size of a record on each line. False unless these records
/// fill the file.
bool followIndex(const std::string &path, int64_t fileBytes, const RecordIndex::Add &add) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored))
    return false;
  std::ifstream lines(path);
  int64_t end = 0;
  for (RecordIndex::Range range; lines >> range.offset >> range.bytes; end += range.bytes) {
    if (range.offset != end || range.bytes < kFrameBytes || range.bytes > kMaxRecordBytes)
      return false;
    add(range);
  }
  return end == fileBytes;
}

void scan(const Bytes &file, const RecordIndex::Add &add) {
  const std::filesystem::path path = file.name(), folder = path.parent_path();
  const std::string apart =
      folder.parent_path() / "idx_files" / folder.filename() / path.filename();
  for (const std::string &index : {file.name() + ".idx", apart + ".idx", apart})
    if (followIndex(index, file.size(), [](RecordIndex::Range) {}) &&
        followIndex(index, file.size(), add))
      return;

  for (int64_t offset = 0, number = 0; offset < file.size(); ++number) {
    if (file.size() - offset < kFrameBytes)
      throw Damage("record {} at byte {}: the file is truncated", number, offset);
    const std::string header = file.read(offset, kHeaderBytes);
    uint64_t length = 0;
    std::memcpy(&length, header.data(), kLengthBytes);
    if (!isIntact(header) || length > kMaxRecordBytes)
      throw Damage(
          "record {} at byte {}: {}", number, offset,
          offset > 0
              ? "its length is damaged"
              : "it is compressed, or no TFRecord file; shards must be unpacked to be shuffled");
    const int64_t bytes = static_cast<int64_t>(length) + kFrameBytes;
    if (bytes > file.size() - offset)
      throw Damage("record {} at byte {}: the file is truncated", number, offset);
    add({offset, bytes});
    offset += bytes;
  }
}

class TfRecordDataset final : public Dataset {
public:
  explicit TfRecordDataset(const Source &source)
      : source_(source),
        description_{{{field::kLabel, {DType::I64, {}}}}, Images{source.channelsOr(3)}} {}

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> &wanted) override {
    readsLabel_ |= wanted.contains(field::kLabel);
    if (!index_) {
      std::vector<std::string> paths = source_.files(
          "files named like x.tfrecord or x-00000-of-01024", [](const std::string &name) {
            return !name.ends_with(".idx") &&
                   (matchesGlob("*.tfrec*", name) || matchesGlob("*-[0-9]*-of-[0-9]*", name));
          });
      if (paths.size() > 1)
        std::erase_if(paths, [](const std::string &path) { return path.ends_with(".idx"); });
      if (paths.empty())
        return 0;
      index_.emplace(paths, scan,
                     [&](const Damage &damage) { source_.meet(damage, "the rest of the file"); });
    }
    return index_->size();
  }

  void read(int64_t row, Record &record) const override {
    const RecordIndex::Record place = (*index_)[row];
    const std::string bytes = place.file->read(place.offset, place.bytes);
    const std::string_view body = std::string_view(bytes).substr(kHeaderBytes);
    if (!isIntact(body))
      throw Damage("its checksum does not match");
    const Features features = parseExample(body.substr(0, body.size() - kChecksumBytes));
    if (readsLabel_) {
      // ImageNet's shards count from 1.
      constexpr std::string_view kImageNetLabel = "image/class/label";
      const auto [name, label] = find(features, field::kLabel, kImageNetLabel, &Feature::integers);
      const int64_t first = source_.options.firstLabel.value_or(name == kImageNetLabel ? 1 : 0);
      // That is no damage to skip, since every label would be off by one.
      if (label == 0 && first == 1 && !source_.options.firstLabel)
        throw InputError("{}: its label is 0, but '{}' counts from 1 in ImageNet's shards; set "
                         "data.first_label = 0 if these count from 0",
                         placeOf(row, field::kLabel), name);
      if (label < first)
        throw Damage("its label is {}, but data.first_label is {}", label, first);
      record.make<int64_t>(field::kLabel)[0] = label - first;
    }
    record.picture = {
        std::string(find(features, field::kImage, "image/encoded", &Feature::strings).second),
        description_.images->channels};
  }

  std::string placeOf(int64_t row, const std::string & /*field*/) const override {
    const RecordIndex::Record place = (*index_)[row];
    return fmt::format("{}: record {} at byte {}", place.file->name(), place.number, place.offset);
  }

private:
  using Features = std::map<std::string_view, Feature>;

  /// The feature that the recipe names, or else ImageNet's, or else that of the field's own name.
  template <typename T>
  std::pair<std::string, T> find(const Features &features, const std::string &field,
                                 std::string_view usual, std::vector<T> Feature::*values) const {
    const std::string name =
        source_.options.fieldOr(field, features.contains(usual) ? std::string(usual) : field);
    const auto found = features.find(name);
    const size_t count = found == features.end() ? 0 : (found->second.*values).size();
    if (count == 1)
      return {name, (found->second.*values)[0]};
    if (count > 1)
      throw Damage("its feature '{}' has {} values, but an example has one {}; data.fields.{} may "
                   "name another feature",
                   name, count, field, field);
    std::vector<std::string_view> names;
    for (const auto &feature : features)
      if ((feature.second.*values).size() == 1)
        names.push_back(feature.first);
    throw Damage("it has no {} in a feature '{}'; data.fields.{} may name one of: {}", field, name,
                 field, fmt::join(names, ", "));
  }

  Source source_;
  Description description_;
  std::optional<RecordIndex> index_;
  bool readsLabel_ = false;
};

} // namespace

std::unique_ptr<Dataset> openTfRecord(const Source &source) {
  return std::make_unique<TfRecordDataset>(source);
}

} // namespace dtc::data
