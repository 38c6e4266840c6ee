#include "runtime/data/formats/formats.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/io/text_reader.h"
#include "runtime/data/parsers/pickle.h"
#include "support/glob.h"

namespace dtc::data {
namespace {

namespace fs = std::filesystem;
using Kind = Pickle::Kind;

constexpr Extent kSize = {32, 32};
constexpr int64_t kImageBytes = 3 * 32 * 32;

/// One file.
struct Batch {
  /// Where the first row's value lies, and how far apart the rows' are.
  struct Column {
    std::shared_ptr<const Bytes> bytes;
    int64_t offset = 0;
    int64_t stride = 1;

    void read(int64_t row, int64_t count, void *target) const {
      bytes->read(offset + row * stride, count, target);
    }
  };

  std::string path;
  int64_t rows = 0;
  Column images;
  /// One byte each.
  Column labels;
  int64_t firstRow = 0;
};

[[noreturn]] void failNotCoarse(const Bytes &file) {
  throw InputError("{}: only CIFAR-100 has the coarse labels that data.fields.label asks for",
                   file.name());
}

/// Records of a label and an image. CIFAR-100's have a coarse label in front.
Batch openBinary(const std::shared_ptr<const Bytes> &file, bool coarse) {
  auto fits = [&](int64_t labels) { return file->size() % (labels + kImageBytes) == 0; };
  const std::string name = fs::path(file->name()).filename();
  const bool soundsLike100 = name == "train.bin" || name == "test.bin";
  const int64_t labels = (fits(1) == fits(2) ? soundsLike100 : fits(2)) ? 2 : 1;
  const int64_t stride = labels + kImageBytes, rows = file->size() / stride;
  if (!fits(labels))
    throw InputError("{}: record {}: the file is truncated, or is not a batch of CIFAR",
                     file->name(), rows);
  if (coarse && labels == 1)
    failNotCoarse(*file);
  return {file->name(), rows, {file, labels, stride}, {file, coarse ? 0 : labels - 1, stride}};
}

/// Python 3 writes bytes at protocol 2 as the text that they would be in Latin-1.
std::shared_ptr<const Bytes> fromLatin1(const Bytes &file, const Pickle::Object &text) {
  constexpr int64_t kPartBytes = 1 << 18;
  const auto spool = std::make_shared<Spool>(file.name());
  int high = 0;
  for (int64_t done = 0; done < text.bytes; done += kPartBytes) {
    std::string bytes;
    for (const char c : file.read(text.value + done, std::min(kPartBytes, text.bytes - done))) {
      if (const auto byte = static_cast<uint8_t>(c); byte >= 0xC0)
        high = byte << 6;
      else
        bytes += static_cast<char>(byte < 0x80 ? byte : high | (byte & 0x3F));
    }
    spool->append(bytes.data(), std::ssize(bytes));
  }
  return spool;
}

/// Reads the dictionary that is a batch of the Python version.
class PickledBatch {
public:
  explicit PickledBatch(std::shared_ptr<const Bytes> file)
      : file_(std::move(file)), pickle_(*file_) {}

  Batch open(bool coarse) const {
    const Pickle::Object *labels = find(coarse ? "coarse_labels" : "fine_labels");
    if (!labels && coarse)
      failNotCoarse(*file_);
    labels = labels ? labels : find("labels");
    if (!labels || labels->kind != Kind::List)
      throw InputError("{}: not a batch of CIFAR: it has no list of labels", file_->name());
    const int64_t rows = std::ssize(labels->items);
    return {file_->name(), rows, images(rows), column(*labels, rows)};
  }

  std::vector<std::string> classNames(bool coarse) const {
    const Pickle::Object *list = find(coarse ? "coarse_label_names" : "fine_label_names");
    list = list ? list : find("label_names");
    std::vector<std::string> names;
    while (const Pickle::Object *name = pickle_.item(list, names.size()))
      names.push_back(pickle_.text(unwrapped(name)));
    return names;
  }

private:
  /// The string inside the call that stands for bytes at protocol 2.
  const Pickle::Object *unwrapped(const Pickle::Object *object) const {
    return object && object->kind == Kind::Call ? pickle_.item(pickle_.item(object, 1), 0) : object;
  }

  const Pickle::Object *find(std::string_view key) const {
    const Pickle::Object &root = pickle_.root();
    for (size_t i = 0; root.kind == Kind::Dictionary && i < root.items.size(); i += 2)
      if (pickle_.text(unwrapped(pickle_.item(&root, i))) == key)
        return pickle_.item(&root, i + 1);
    return nullptr;
  }

  Batch::Column column(const Pickle::Object &list, int64_t rows) const {
    const auto spool = std::make_shared<Spool>(file_->name());
    for (int64_t row = 0; row < rows; ++row) {
      const Pickle::Object *label = pickle_.item(&list, row);
      if (!label || label->kind != Kind::Integer || label->value < 0 || label->value > 255)
        throw InputError("{}: record {}: its label is not a number from 0 to 255", file_->name(),
                         row);
      spool->appendValue(static_cast<uint8_t>(label->value));
    }
    return {spool};
  }

  /// NumPy pickles an array as the state (version, shape, type, is column-major, bytes), or from
  /// protocol 5 on as the arguments (bytes, type, shape, order).
  Batch::Column images(int64_t rows) const {
    const Pickle::Object *array = find("data");
    const Pickle::Object *state = pickle_.item(array, 2), *arguments = pickle_.item(array, 1);
    auto pick = [&](size_t inState, size_t inArguments) {
      return state ? pickle_.item(state, inState) : pickle_.item(arguments, inArguments);
    };
    const Pickle::Object *data = unwrapped(pick(4, 0)), *order = pick(3, 3);
    const Pickle::Object *width = pickle_.item(pick(1, 2), 1);
    if (data && order && width && width->value == kImageBytes &&
        pickle_.text(unwrapped(pick(2, 1))) == "u1" &&
        (state ? order->value == 0 : pickle_.text(order) == "C")) {
      if (data->kind == Kind::Binary && data->bytes == rows * kImageBytes)
        return {file_, data->value, kImageBytes};
      if (data->kind == Kind::Text)
        if (const auto bytes = fromLatin1(*file_, *data); bytes->size() == rows * kImageBytes)
          return {bytes, 0, kImageBytes};
    }
    throw InputError("{}: not a batch of CIFAR: 'data' is not a row-major array u8[{},{}]",
                     file_->name(), rows, kImageBytes);
  }

  std::shared_ptr<const Bytes> file_;
  Pickle pickle_;
};

/// The folder that the archive unpacks to, if `path` is the one around it.
std::string descend(const std::string &path) {
  std::vector<std::string> found;
  for (const char *name :
       {"cifar-10-batches-py", "cifar-10-batches-bin", "cifar-100-python", "cifar-100-binary"})
    if (const fs::path folder = fs::path(path) / name; isFolder(folder))
      found.push_back(folder);
  if (found.size() > 1)
    throw InputError("{}: it holds both {} and {}; name one", path, found[0], found[1]);
  return found.empty() ? path : found.front();
}

class CifarDataset final : public Dataset {
public:
  explicit CifarDataset(const Source &source)
      : source_(source), coarse_(source.options.fieldOr(field::kLabel, "") == "coarse"),
        description_{{{field::kLabel, {DType::I64, {}}}}, Images{source.channelsOr(3), kSize}} {}

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> & /*wanted*/) override {
    if (batches_.empty())
      open();
    return batches_.back().firstRow + batches_.back().rows;
  }

  void read(int64_t row, Record &record) const override {
    const Batch &batch = batchOf(row);
    uint8_t label = 0;
    batch.labels.read(row - batch.firstRow, 1, &label);
    record.make<int64_t>(field::kLabel)[0] = label;
    std::array<uint8_t, kImageBytes> planes{};
    batch.images.read(row - batch.firstRow, kImageBytes, planes.data());
    record.picture =
        Picture(withChannels(interleaved(planes.data(), kSize, 3), description_.images->channels));
  }

  std::string placeOf(int64_t row, const std::string & /*field*/) const override {
    return fmt::format("{}: record {}", batchOf(row).path, row - batchOf(row).firstRow);
  }

  std::vector<std::string> classNames() override {
    for (const fs::directory_entry &entry : listFolder(fs::path(files().front()).parent_path())) {
      const std::string name = entry.path().filename();
      if (name == "batches.meta" || name == "meta")
        return PickledBatch(std::make_shared<FileBytes>(entry.path())).classNames(coarse_);
      if (name != "batches.meta.txt" &&
          name != (coarse_ ? "coarse_label_names.txt" : "fine_label_names.txt"))
        continue;
      std::vector<std::string> names = readLines(entry.path());
      std::erase(names, "");
      return names;
    }
    return {};
  }

private:
  std::vector<std::string> files() const {
    const bool training = source_.isTraining;
    return listFiles(descend(source_.path),
                     training ? "data_batch_1 or train" : "test_batch or test",
                     [&](std::string name) {
                       if (name.ends_with(".bin"))
                         name.resize(name.rfind('.'));
                       return training ? name == "train" || matchesGlob("data_batch_[0-9]", name)
                                       : name == "test" || name == "test_batch";
                     });
  }

  void open() {
    const std::vector<std::string> paths = files();
    int64_t rows = 0;
    for (const std::string &path : paths) {
      const auto file = std::make_shared<FileBytes>(path, paths.size());
      if (file->startsWith("\x1F\x8B\x08") && path.ends_with("gz"))
        throw InputError("{}: byte 0: the archive is compressed; unpack it with tar -xzf", path);
      // A pickle starts with its protocol's mark, which is no label of CIFAR's.
      Batch &batch = batches_.emplace_back(
          file->startsWith("\x80") ? PickledBatch(file).open(coarse_) : openBinary(file, coarse_));
      batch.firstRow = std::exchange(rows, rows + batch.rows);
    }
  }

  const Batch &batchOf(int64_t row) const {
    return *std::prev(std::ranges::upper_bound(batches_, row, {}, &Batch::firstRow));
  }

  Source source_;
  bool coarse_;
  Description description_;
  std::vector<Batch> batches_;
};

} // namespace

std::unique_ptr<Dataset> openCifar(const Source &source) {
  return std::make_unique<CifarDataset>(source);
}

} // namespace dtc::data
