#include "frontends/recipe/recipe.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/io/bytes.h"
#include "runtime/data/io/paths.h"

namespace dtc::data {
namespace {

namespace fs = std::filesystem;

bool hasAnyExtension(std::string_view path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](auto known) { return hasExtension(path, known); });
}

bool isFolder(const fs::directory_entry &entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

/// A folder for each class, in torchvision's order: by class, then by folder, then by name.
class ImageFolderDataset final : public Dataset {
public:
  explicit ImageFolderDataset(const Source &source)
      : source_(source),
        description_{{{field::kLabel, {DType::I64, {}}}}, Images{source.channelsOr(3)}},
        files_(source.path) {}

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> & /*wanted*/) override {
    if (classes_.empty())
      index();
    return files_.size();
  }

  void read(int64_t row, Record &record) const override {
    record.make<int64_t>(field::kLabel)[0] =
        std::prev(std::ranges::upper_bound(classes_, row, {}, &Class::firstRow))->label;
    record.picture = readPicture(files_[row], description_.images->channels);
  }

  std::string placeOf(int64_t row, const std::string & /*field*/) const override {
    return files_[row];
  }

  std::vector<std::string> classNames() override {
    std::vector<std::string> names;
    for (const fs::directory_entry &entry : listFolder(source_.path))
      if (isFolder(entry))
        names.push_back(entry.path().filename());
    if (names.empty())
      throw InputError("{}: it holds no folders; each class needs one, with its images inside",
                       source_.path);
    return names;
  }

private:
  struct Class {
    int64_t firstRow;
    int64_t label;
  };

  void index() {
    const std::vector<std::string> &known = source_.names.classes();
    if (const auto stated = source_.options.classes; stated && *stated != std::ssize(known))
      throw InputError("{}: there are {} classes, but data.classes is {}", source_.path,
                       known.size(), *stated);
    std::map<std::string_view, int64_t> labels;
    for (const std::string &name : known)
      labels.emplace(name, labels.size());
    for (const std::string &name : classNames()) {
      const std::string folder = fs::path(source_.path) / name;
      if (!labels.contains(name))
        throw InputError("{}: the training data has no class of this name", folder);
      classes_.push_back({files_.size(), labels[name]});
      addImages(folder, {});
      // A stray folder would shift the labels of all classes after it.
      if (source_.isTraining && files_.size() == classes_.back().firstRow)
        throw InputError("{}: this class has no JPEG or PNG files; add some, or remove the folder",
                         folder);
    }
    if (otherImages_ > 0)
      source_.warn(fmt::format("{}: only JPEG and PNG files are read; leaving out {} image{} of "
                               "other types",
                               otherImage_, otherImages_, otherImages_ == 1 ? "" : "s"));
  }

  /// `outer` are the folders around this one, to which a link may lead back.
  void addImages(const fs::path &folder, std::vector<fs::path> outer) {
    std::error_code ignored;
    if (std::ranges::any_of(outer,
                            [&](auto &path) { return fs::equivalent(path, folder, ignored); }))
      return;
    outer.push_back(folder);
    std::vector<fs::path> inner;
    for (const fs::directory_entry &entry : listFolder(folder)) {
      const std::string &path = entry.path().native();
      if (isFolder(entry))
        inner.push_back(entry.path());
      else if (hasAnyExtension(path, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"}))
        files_.append(path);
      else if (hasAnyExtension(path, {".avif", ".bmp", ".gif", ".heic", ".pgm", ".ppm", ".tif",
                                      ".tiff", ".webp"}) &&
               otherImages_++ == 0)
        otherImage_ = path;
    }
    for (const fs::path &path : inner)
      addImages(path, outer);
  }

  Source source_;
  Description description_;
  std::vector<Class> classes_;
  StringTable files_;
  int64_t otherImages_ = 0;
  std::string otherImage_;
};

} // namespace

Picture readPicture(const std::string &path, int channels) {
  std::string bytes;
  try {
    const InputFile file(path);
    if (file.size() > kMaxRecordBytes)
      throw InputError("{}: it is too large for an image", path);
    bytes = file.read(0, file.size());
  } catch (const InputError &error) {
    // The message starts with the path, which the caller puts in its own.
    const std::string_view message = error.what();
    throw Damage("{}", message.substr(std::min(path.size() + 2, message.size())));
  }
  return {std::move(bytes), channels};
}

std::unique_ptr<Dataset> openImageFolder(const Source &source) {
  return std::make_unique<ImageFolderDataset>(source);
}

} // namespace dtc::data
