#include "frontends/recipe/recipe.h"
#include "runtime/data/formats/pairs.h"
#include "runtime/data/io/record_index.h"
#include "runtime/data/parsers/tar.h"

namespace dtc::data {
namespace {

/// A member's name up to the first dot of its last part. Empty if it belongs to no sample.
std::string_view keyOf(const TarMember &member) {
  const size_t start = member.name.rfind('/') + 1, dot = member.name.find('.', start);
  if (member.kind == TarMember::Kind::Other || dot == start || dot == std::string::npos)
    return "";
  return std::string_view(member.name).substr(0, dot);
}

/// Whether all that follows the key is `extension`, in capitals or not.
bool endsIn(const TarMember &member, std::string extension) {
  if (!extension.starts_with('.'))
    extension.insert(0, ".");
  for (char &c : extension)
    c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  const size_t key = keyOf(member).size();
  return key > 0 && member.name.size() == key + extension.size() &&
         hasExtension(member.name, extension);
}

class WebDataset final : public Pairs {
public:
  WebDataset(const std::vector<std::string> &paths, const Source &source)
      : options_(source.options),
        index_(
            paths, [&](const Bytes &file, const RecordIndex::Add &add) { scan(file, add); },
            [&](const Damage &damage) { source.meet(damage, "the rest of the file"); }) {}

  int64_t size() const override { return index_.size(); }

  std::string placeOf(int64_t row) const override {
    const RecordIndex::Record sample = index_[row];
    return fmt::format("{}: sample '{}' at byte {}", sample.file->name(),
                       keyOf(readTarMember(*sample.file, sample.offset).value_or(TarMember())),
                       sample.offset);
  }

  Picture image(int64_t row, int channels) const override {
    return {readMember(row, "image", [&](const TarMember &member) { return isImage(member); }),
            channels};
  }

  std::string text(int64_t row, const std::string &role) const override {
    const std::string extension = options_.fieldOr(role, "txt");
    return readMember(row, extension,
                      [&](const TarMember &member) { return endsIn(member, extension); });
  }

private:
  bool isImage(const TarMember &member) const {
    if (const auto stated = options_.fields.find(field::kImage); stated != options_.fields.end())
      return endsIn(member, stated->second);
    // The last is not read, but its samples should be reported and not overlooked.
    return endsIn(member, "jpg") || endsIn(member, "jpeg") || endsIn(member, "png") ||
           endsIn(member, "webp");
  }

  /// Files with no image beside them, such as a README, are not samples.
  void scan(const Bytes &file, const RecordIndex::Add &add) const {
    std::string key;
    RecordIndex::Range sample;
    bool hasImage = false;
    auto finishSample = [&] {
      if (std::exchange(hasImage, false))
        add(sample);
    };
    try {
      for (int64_t offset = 0; const auto member = readTarMember(file, offset);
           offset = member->end) {
        if (keyOf(*member).empty())
          continue;
        if (keyOf(*member) != key) {
          finishSample();
          key = keyOf(*member);
          sample.offset = offset;
        }
        sample.bytes = member->end - sample.offset;
        hasImage |= isImage(*member);
      }
    } catch (const Damage &) {
      finishSample();
      throw;
    }
    finishSample();
  }

  std::string readMember(int64_t row, std::string_view what,
                         const std::function<bool(const TarMember &)> &matches) const {
    const RecordIndex::Record sample = index_[row];
    for (int64_t offset = sample.offset; offset < sample.offset + sample.bytes;) {
      const std::optional<TarMember> member = readTarMember(*sample.file, offset);
      if (!member)
        break;
      offset = member->end;
      if (!matches(*member))
        continue;
      if (member->kind == TarMember::Kind::Link)
        throw Damage("'{}' is a link; pack it with tar --dereference --hard-dereference",
                     member->name);
      if (member->bytes > kMaxRecordBytes)
        throw Damage("'{}' is too large", member->name);
      return sample.file->read(member->offset, member->bytes);
    }
    throw Damage("it has no {} file; a sample's files must be neighbours, as tar --sort=name puts "
                 "them",
                 what);
  }

  const DataOptions &options_;
  RecordIndex index_;
};

} // namespace

std::unique_ptr<Pairs> openWebDataset(const std::vector<std::string> &paths, const Source &source) {
  return std::make_unique<WebDataset>(paths, source);
}

} // namespace dtc::data
