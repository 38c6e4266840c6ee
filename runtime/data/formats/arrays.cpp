#include "formats/recipe/recipe.h"
#include "formats/weights/safetensors.h"
#include "runtime/data/formats/formats.h"
#include "runtime/data/io/paths.h"
#include "runtime/data/parsers/npy.h"
#include "runtime/data/parsers/npz.h"

namespace dtc::data {
namespace {

/// Arrays with the same rows: one archive, or a set of .npy files.
struct Part {
  std::map<std::string, StoredArray> arrays;
  /// The file of each array.
  std::map<std::string, std::string> files;
  int64_t firstRow = 0;

  /// Scalars have no rows, so they are not fields.
  void add(const std::string &name, const StoredArray &array, const std::string &file) {
    if (array.spec.shape.empty())
      return;
    if (!arrays.empty() && array.spec.shape[0] != rows())
      throw InputError("{}: array '{}': it has {} rows, but '{}' has {}; each needs one row for "
                       "each example",
                       file, name, array.spec.shape[0], arrays.begin()->first, rows());
    if (!arrays.try_emplace(name, array).second)
      throw InputError("{}: array '{}': {} has this name too", file, name, files[name]);
    files[name] = file;
  }

  int64_t rows() const { return arrays.begin()->second.spec.shape[0]; }

  Fields fields() const {
    Fields fields;
    for (const auto &[name, array] : arrays)
      fields[name] = {array.spec.dtype, {array.spec.shape.begin() + 1, array.spec.shape.end()}};
    return fields;
  }
};

Part openArchive(const std::shared_ptr<const Bytes> &file) {
  const std::string &path = file->name();
  Part part;
  if (file->startsWith("PK\3\4") || file->startsWith("PK\5\6")) {
    for (const auto &[name, array] : listNpzArrays(path))
      part.add(name, array, path);
    return part;
  }
  if (file->startsWith("\x1F\x8B\x08") || file->startsWith({"\0\0\x08\x03", 4}))
    throw InputError("{}: byte 0: not a .safetensors or .npz file; for MNIST's files, set "
                     "data.format = \"idx\"",
                     path);
  for (const auto &[name, tensor] :
       readSafetensorsHeader(InputFile(path), /*takesUnsigned=*/true)) {
    StoredArray array{.bytes = file,
                      .offset = tensor.offset,
                      .spec = tensor.spec,
                      .isUnsigned = tensor.isUnsigned};
    if (array.isUnsigned)
      array.spec.dtype = array.elementBytes == 2 ? DType::I32 : DType::I64;
    part.add(name, array, path);
  }
  return part;
}

/// A .npy file's array is named by what the one `*` in a pattern's file name stands for, or else by
/// the file's own name.
std::string arrayName(const std::string &pattern, const std::string &path) {
  const std::string wanted = std::filesystem::path(pattern).filename();
  const std::string name = std::filesystem::path(path).filename();
  const size_t star = wanted.find('*');
  if (star == std::string::npos || wanted.ends_with('*') || pattern == path ||
      wanted.find_first_of("*?[{\\") != wanted.find_last_of("*?[{\\"))
    return std::filesystem::path(path).stem();
  return name.substr(star, name.size() - wanted.size() + 1);
}

std::vector<Part> openParts(const Source &source) {
  const std::string &pattern = source.path;
  const std::vector<std::string> paths =
      source.files(".safetensors, .npz or .npy files", [](const std::string &name) {
        return hasExtension(name, ".safetensors") || hasExtension(name, ".npz") ||
               hasExtension(name, ".npy");
      });
  const bool areNpy = FileBytes(paths.front()).startsWith(kNpyMagic);
  std::vector<Part> parts(areNpy ? 1 : 0);
  for (const std::string &path : paths) {
    const auto file = std::make_shared<FileBytes>(path, paths.size());
    if (file->startsWith(kNpyMagic) != areNpy)
      throw InputError("{}: byte 0: of this file and {}, only one is a .npy file; name one kind "
                       "with a pattern",
                       path, paths.front());
    if (!areNpy)
      parts.push_back(openArchive(file));
    else if (const std::optional<StoredArray> array = parseNpy(file))
      parts.back().add(arrayName(pattern, path), *array, path);
    if (parts.back().arrays.empty() && (!areNpy || path == paths.back()))
      throw InputError("{}: the file holds no arrays of numbers", path);
  }
  return parts;
}

class ArraysDataset final : public Dataset {
public:
  explicit ArraysDataset(const Source &source)
      : parts_(openParts(source)), description_{parts_.front().fields()} {
    for (Part &part : parts_) {
      requireSameFields(part);
      part.firstRow = std::exchange(rows_, rows_ + part.rows());
    }
  }

  const Description &description() const override { return description_; }

  int64_t prepare(const std::set<std::string> &wanted) override {
    for (const std::string &name : wanted) {
      if (!prepared_.insert(name).second)
        continue;
      for (Part &part : parts_) {
        StoredArray &array = part.arrays.at(name);
        unpackNpzArray(array);
        array = array.rowMajor();
      }
    }
    return rows_;
  }

  void read(int64_t row, Record &record) const override {
    const Part &part = partOf(row);
    for (const std::string &name : prepared_) {
      const TensorSpec &spec = description_.fields.at(name);
      part.arrays.at(name).read((row - part.firstRow) * spec.elements(), spec.elements(),
                                record.make<std::byte>(name, spec.bytes()).data());
    }
  }

  std::string placeOf(int64_t row, const std::string &field) const override {
    const Part &part = partOf(row);
    return fmt::format("{}: row {} of '{}'", part.files.at(field), row - part.firstRow, field);
  }

private:
  const Part &partOf(int64_t row) const {
    return *std::prev(std::ranges::upper_bound(parts_, row, {}, &Part::firstRow));
  }

  void requireSameFields(const Part &part) const {
    const Fields fields = part.fields();
    for (const auto &[name, spec] : description_.fields)
      if (const auto found = fields.find(name); found == fields.end() || found->second != spec)
        throw InputError("{}: array '{}': an example is {}, but in {} it is {}",
                         part.files.begin()->second, name,
                         found == fields.end() ? "missing" : found->second.str(),
                         parts_.front().files.at(name), spec.str());
  }

  std::vector<Part> parts_;
  Description description_;
  int64_t rows_ = 0;
  std::set<std::string> prepared_;
};

} // namespace

std::unique_ptr<Dataset> openArrays(const Source &source) {
  return std::make_unique<ArraysDataset>(source);
}

} // namespace dtc::data
