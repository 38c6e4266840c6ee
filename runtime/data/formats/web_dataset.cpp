#include "formats/recipe/recipe.h"
#include "runtime/data/formats/pairs.h"
#include "runtime/data/image/file_names.h"
#include "runtime/data/io/record_index.h"
#include "runtime/data/parsers/tar.h"

#include <mutex>

namespace dtc::data {
namespace {

/// A member's name up to the first dot of its last part.
std::string_view keyOf(std::string_view name) {
  return name.substr(0, name.find('.', name.rfind('/') + 1));
}

/// With a dot in front and in lower case, as `hasExtension` takes it.
std::string asExtension(std::string text) {
  for (char &c : text)
    c = static_cast<char>(std::tolower(static_cast<uint8_t>(c)));
  return text.starts_with('.') ? text : "." + text;
}

/// Neighbours with the same key.
using Group = std::vector<TarMember>;

const TarMember *find(const Group &group, std::string_view stem, const std::string &extension) {
  const auto found = std::ranges::find_if(group, [&](const TarMember &member) {
    return member.name.size() == stem.size() + extension.size() && member.name.starts_with(stem) &&
           hasExtension(member.name, extension);
  });
  return found == group.end() ? nullptr : &*found;
}

/// The index holds these members of each sample in turn.
enum Part : uint8_t { kImage, kCaption, kLabel, kParts };
constexpr int64_t kAbsent = -1;

class WebDataset final : public Pairs {
public:
  WebDataset(const std::vector<std::string> &paths, const Source &source)
      : statesImage_(source.options.fields.contains(field::kImage)),
        extensions_{asExtension(source.options.fieldOr(field::kImage, "")),
                    asExtension(source.options.fieldOr("caption", "txt")),
                    asExtension(source.options.fieldOr(field::kLabel, "cls"))},
        index_(
            paths, [&](const Bytes &file, const RecordIndex::Add &add) { scan(file, add); },
            [&](const Damage &damage) { source.meet(damage, "the rest of the file"); },
            /*unpacks=*/true) {
    LeftOut strays, unclear;
    for (const std::string &path : paths) {
      strays.add(findings_[path].strays);
      unclear.add(findings_[path].unclear);
    }
    if (unclear.count > 0)
      source.meet(Damage("{}", unclear.first), unclear.counted("such sample"));
    if (strays.count > 0)
      source.warn(fmt::format("{} has no image beside it; leaving out {}", strays.first,
                              strays.counted("such file")));
  }

  int64_t size() const override { return index_.size() / kParts; }

  std::string placeOf(int64_t row) const override {
    const RecordIndex::Record image = index_[row * kParts + kImage];
    const TarMember member = TarReader(*image.file, image.offset).next().value_or(TarMember());
    return fmt::format("{}: sample '{}' at byte {}", image.file->name(), stemOf(member),
                       image.offset);
  }

  Picture image(int64_t row, int channels) const override { return {read(row, kImage), channels}; }

  std::string text(int64_t row, const std::string &role) const override {
    return read(row, role == field::kLabel ? kLabel : kCaption);
  }

private:
  /// What the scan of one file could not make samples of.
  struct Findings {
    LeftOut strays, unclear;
  };

  /// The name of an image without its extension. Empty for any other member.
  std::string_view stemOf(const TarMember &member) const {
    const std::string_view name = member.name;
    if (statesImage_ ? !hasExtension(name, extensions_[kImage])
                     : !isNamedAsImage(name) && !isNamedAsUnreadImage(name))
      return "";
    return name.substr(0,
                       statesImage_ ? name.size() - extensions_[kImage].size() : name.rfind('.'));
  }

  /// A group is one sample, whose image is KEY.jpg; KEY.seg.png would be another of its fields. But
  /// files that were not named for this format have dots of their own. So "2021.05.jpg" is a sample
  /// too, if "2021.05.txt" is its caption and there is no "2021.jpg".
  void addSamples(const Bytes &file, const Group &group, const RecordIndex::Add &add,
                  Findings &findings) const {
    std::vector<const TarMember *> plain, dotted, fields;
    for (const TarMember &member : group) {
      const std::string_view stem = stemOf(member);
      if (stem.empty())
        continue;
      const bool hasText =
          find(group, stem, extensions_[kCaption]) || find(group, stem, extensions_[kLabel]);
      (stem == keyOf(member.name) ? plain : hasText ? dotted : fields).push_back(&member);
    }
    auto doubt = [&](const TarMember &member, std::string_view cause) {
      findings.unclear.add(fmt::format("{}: byte {}: '{}' {}; set data.fields.image to all that "
                                       "follows the first dot of the images' names, or rename them",
                                       file.name(), member.offset, member.name, cause));
    };
    if (plain.size() > 1 || (!plain.empty() && !dotted.empty() && !statesImage_))
      return doubt(*(plain.size() > 1 ? plain[1] : dotted[0]),
                   fmt::format("and '{}' could both be the image of one sample", plain[0]->name));
    if (plain.empty() && dotted.empty() && !fields.empty())
      return doubt(*fields[0], "has a second dot in its name, and no caption of that name");
    if (plain.empty() && dotted.empty())
      for (const TarMember &member : group)
        findings.strays.add(fmt::format("{}: '{}'", file.name(), member.name));
    for (const TarMember *image : plain.empty() ? dotted : plain) {
      add({image->offset});
      for (const Part part : {kCaption, kLabel}) {
        const TarMember *text = find(group, stemOf(*image), extensions_[part]);
        add({text ? text->offset : kAbsent});
      }
    }
    if (plain.empty() && !dotted.empty())
      for (const TarMember *image : fields)
        doubt(*image, "has a second dot in its name, and no caption of that name");
  }

  void scan(const Bytes &file, const RecordIndex::Add &add) {
    std::unique_lock lock(mutex_);
    Findings &findings = findings_[file.name()];
    lock.unlock();
    Group group;
    auto finishGroup = [&] { addSamples(file, std::exchange(group, {}), add, findings); };
    try {
      for (TarReader reader(file); const std::optional<TarMember> member = reader.next();) {
        const bool isHidden = member->name[member->name.rfind('/') + 1] == '.';
        if (member->kind == TarMember::Kind::Other || isHidden)
          continue;
        if (!group.empty() && keyOf(member->name) != keyOf(group[0].name))
          finishGroup();
        group.push_back(*member);
      }
    } catch (const Damage &) {
      finishGroup();
      throw;
    }
    finishGroup();
  }

  std::string read(int64_t row, Part part) const {
    const RecordIndex::Record place = index_[row * kParts + part];
    if (place.offset == kAbsent)
      throw Damage(
          "it has no {} file; a sample's files must be neighbours, as tar --sort=name puts "
          "them",
          extensions_[part].substr(1));
    TarReader reader(*place.file, place.offset);
    const TarMember member = reader.next().value_or(TarMember());
    if (member.kind != TarMember::Kind::File)
      throw Damage("'{}' is a link; pack it with tar --dereference --hard-dereference",
                   member.name);
    if (member.bytes > kMaxRecordBytes)
      throw Damage("'{}' is too large", member.name);
    return reader.contents(member);
  }

  bool statesImage_;
  std::array<std::string, kParts> extensions_;
  std::mutex mutex_;
  std::map<std::string, Findings> findings_;
  RecordIndex index_;
};

} // namespace

std::unique_ptr<Pairs> openWebDataset(const std::vector<std::string> &paths, const Source &source) {
  return std::make_unique<WebDataset>(paths, source);
}

} // namespace dtc::data
