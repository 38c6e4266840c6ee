#include "formats/recipe/recipe.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/image/file_names.h"
#include "runtime/data/io/bytes.h"
#include "runtime/data/io/paths.h"

namespace dtc::data {
namespace {

namespace fs = std::filesystem;

bool isFolder(const fs::directory_entry &entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

/// A folder for each class, in torchvision's order: by class, then by folder, then by name.
/// Images outside those folders have no label, and come last.
class ImageFolderDataset final : public Dataset {
public:
  explicit ImageFolderDataset(const Source &source)
      : source_(source),
        description_{{{field::kLabel, {DType::I64, {}}}}, Images{source.channelsOr(3)}},
        files_(source.path) {}

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> &wanted) override {
    if (!std::exchange(isIndexed_, true))
      index();
    if (wanted.contains(field::kLabel) && !std::exchange(readsLabel_, true))
      numberClasses();
    // Training shares its rows with a validation set that is a fraction, which may want labels.
    const bool takesLoose = !readsLabel_ && (!source_.isTraining || loose_.count == files_.size());
    if (takesLoose || loose_.count == 0)
      return files_.size();
    source_.warn(fmt::format("{}: it is in no class's folder; leaving out {}", loose_.first,
                             loose_.counted("such image")));
    return files_.size() - loose_.count;
  }

  void read(int64_t row, Record &record) const override {
    if (readsLabel_)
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
    return names;
  }

private:
  struct Class {
    fs::path folder;
    int64_t firstRow = 0;
    bool isEmpty = false;
    int64_t label = 0;
  };

  void index() {
    LeftOut unread, others;
    auto add = [&](const fs::path &file) {
      if (isNamedAsImage(file.native()))
        files_.append(file.native());
      else if (isNamedAsUnreadImage(file.native()))
        unread.add(file);
      else if (file.filename() != "Thumbs.db" && file.filename() != "desktop.ini")
        others.add(file);
    };
    const std::vector<fs::directory_entry> entries = listFolder(source_.path);
    for (const fs::directory_entry &entry : entries) {
      if (!isFolder(entry))
        continue;
      const int64_t first = files_.size();
      visitTree(entry.path(), add);
      classes_.push_back({entry.path(), first, files_.size() == first});
    }
    // Other files beside the classes' folders describe the data, as a README does.
    const bool isFlat = files_.size() == 0;
    for (const fs::directory_entry &entry : entries) {
      const bool isImage = isNamedAsImage(entry.path().native());
      if (isFolder(entry) || !(isImage || isFlat))
        continue;
      add(entry.path());
      if (isImage)
        loose_.add(entry.path());
    }
    if (unread.count > 0)
      source_.meet(
          Damage("{}: this type of image is not read; convert it to {}", unread.first, kImageTypes),
          unread.counted("such image"));
    if (others.count > 0)
      source_.warn(fmt::format("{}: it is not named as a {} file; leaving out {}", others.first,
                               kImageTypes, others.counted("such file")));
  }

  void numberClasses() {
    if (classes_.empty())
      throw InputError(
          "{}: it holds no folders; for labels, each class needs one with its images inside",
          source_.path);
    const std::vector<std::string> &known = source_.names.classes();
    if (const auto stated = source_.options.classes; stated && *stated != std::ssize(known))
      throw InputError("{}: there are {} classes, but data.classes is {}", source_.path,
                       known.size(), *stated);
    std::map<std::string_view, int64_t> labels;
    for (const std::string &name : known)
      labels.emplace(name, labels.size());
    for (Class &own : classes_) {
      const auto label = labels.find(own.folder.filename().native());
      if (label == labels.end())
        throw InputError("{}: the training data has no class of this name", own.folder.native());
      // A stray folder would shift the labels of all classes after it.
      if (source_.isTraining && own.isEmpty)
        throw InputError("{}: this class has no images; add some, or remove the folder",
                         own.folder.native());
      own.label = label->second;
    }
  }

  Source source_;
  Description description_;
  std::vector<Class> classes_;
  StringTable files_;
  LeftOut loose_;
  bool isIndexed_ = false;
  bool readsLabel_ = false;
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
