#include "formats/recipe/recipe.h"
#include "runtime/data/formats/pairs.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/io/unpacker.h"
#include "runtime/data/text/captions.h"

#include <charconv>
#include <cmath>

namespace dtc::data {
namespace {

bool isNamedAsTar(std::string_view path) {
  return hasAnyExtension(withoutPacking(path), {".tar", ".tgz", ".txz", ".tbz2", ".tzst"});
}

/// A tar header has this mark, and text never holds its zeros.
bool isTar(const std::string &path) {
  if (isNamedAsTar(path))
    return true;
  std::string header(512, '\0');
  Unpacker(path).read(header.data(), std::ssize(header));
  return header.substr(257, 5) == "ustar" && header.find('\0') < 256;
}

class ImageTextDataset final : public Dataset {
public:
  explicit ImageTextDataset(const Source &source)
      : source_(source), captions_(source.options, source.names),
        description_{captions_.fields(), Images{source.channelsOr(3)}} {
    if (source.options.fields.contains(field::kLabel))
      description_.fields[field::kLabel] = {DType::I64, {}};
  }

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> &wanted) override {
    open();
    readsLabel_ |= wanted.contains(field::kLabel);
    for (const auto &field : captions_.fields())
      readsCaption_ |= wanted.contains(field.first);
    if (readsCaption_)
      captions_.prepare();
    return pairs_->size();
  }

  void read(int64_t row, Record &record) const override {
    if (readsLabel_)
      record.make<int64_t>(field::kLabel)[0] = label(row);
    if (readsCaption_ && !captions_.encode(caption(row), record))
      throw InputError("{}: {} lacks this caption; tokenize the captions again",
                       pairs_->placeOf(row), source_.options.captionTokens);
    record.picture = pairs_->image(row, description_.images->channels);
  }

  std::string placeOf(int64_t row, const std::string & /*field*/) const override {
    return pairs_->placeOf(row);
  }

  void visitText(const TextVisitor &visit) override {
    open();
    for (int64_t row = 0; row < pairs_->size(); ++row) {
      try {
        visit(caption(row) + "\n");
      } catch (const Damage &damage) {
        // If it is skipped, it is reported when its turn comes.
        if (!source_.options.skipsDamage)
          throw Damage("{}: {}", pairs_->placeOf(row), damage.what());
      }
    }
  }

private:
  void open() {
    if (pairs_)
      return;
    // A folder of archives often has tables of metadata beside them.
    const bool hasArchives =
        isFolder(source_.path) && std::ranges::any_of(listFolder(source_.path), [](auto &entry) {
          return isNamedAsTar(entry.path().native());
        });
    const std::vector<std::string> paths =
        source_.files(".tar, .csv or .tsv files", [&](const std::string &name) {
          return hasArchives ? isNamedAsTar(name)
                             : hasAnyExtension(withoutPacking(name), {".csv", ".tsv"});
        });
    pairs_ = isTar(paths.front()) ? openWebDataset(paths, source_) : openPairTables(paths, source_);
  }

  std::string caption(int64_t row) const { return tidyCaption(pairs_->text(row, "caption")); }

  int64_t label(int64_t row) const {
    const std::string text = tidyCaption(pairs_->text(row, field::kLabel));
    const int64_t first = source_.options.firstLabel.value_or(0);
    // Tables write 3.0 for 3 in a column that once had a gap.
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || *end != '\0' || value < first || value > 0x1p53 ||
        value != std::floor(value))
      throw Damage("its label '{:.40}' is not a whole number from {} up", text, first);
    return static_cast<int64_t>(value) - first;
  }

  Source source_;
  CaptionEncoder captions_;
  Description description_;
  std::unique_ptr<Pairs> pairs_;
  bool readsLabel_ = false;
  bool readsCaption_ = false;
};

} // namespace

std::unique_ptr<Dataset> openImageText(const Source &source) {
  return std::make_unique<ImageTextDataset>(source);
}

} // namespace dtc::data
