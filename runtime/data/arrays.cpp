#include "runtime/data/formats.h"
#include "runtime/data/npz.h"
#include "support/error.h"
#include "support/safetensors.h"

#include <algorithm>

namespace dtc {
namespace {

/// Scalars have no rows, so they are not fields.
DataDescription describe(const std::string &path, const std::map<std::string, TensorSpec> &arrays) {
  DataDescription description;
  for (const auto &[name, spec] : arrays) {
    if (spec.shape.empty())
      continue;
    if (!description.fields.empty() && spec.shape[0] != description.rows)
      throw InputError("{}: array '{}': it has {} rows, but '{}' has {}; each needs one row for "
                       "each example",
                       path, name, spec.shape[0], description.fields.begin()->first,
                       description.rows);
    description.rows = spec.shape[0];
    description.fields[name] = {spec.dtype, {spec.shape.begin() + 1, spec.shape.end()}};
  }
  if (description.fields.empty())
    throw InputError("{}: the file holds no arrays of numbers", path);
  return description;
}

/// Reads each row from the file when it is needed.
class SafetensorsDataset final : public Dataset {
public:
  explicit SafetensorsDataset(InputFile file)
      : file_(std::move(file)), tensors_(readSafetensorsHeader(file_)) {
    std::map<std::string, TensorSpec> arrays;
    for (const auto &[name, tensor] : tensors_)
      arrays[name] = tensor.spec;
    description_ = describe(file_.path(), arrays);
  }

  const DataDescription &description() const override { return description_; }
  const std::string &fileOf(const std::string &) const override { return file_.path(); }
  void prepare(const std::string &) override {}

  void read(const std::string &field, int64_t row, std::byte *target) const override {
    const StoredTensor &tensor = tensors_.at(field);
    const int64_t bytes = tensor.spec.bytes() / description_.rows;
    file_.read(tensor.offset + row * bytes, bytes, target);
  }

private:
  InputFile file_;
  std::map<std::string, StoredTensor> tensors_;
  DataDescription description_;
};

/// Keeps the fields in use in memory, since a deflated stream has no random access.
class NpzDataset final : public Dataset {
public:
  explicit NpzDataset(const std::string &path)
      : path_(path), file_(path), description_(describe(path, file_.arrays())) {}

  const DataDescription &description() const override { return description_; }
  const std::string &fileOf(const std::string &) const override { return path_; }

  void prepare(const std::string &field) override {
    if (!arrays_.contains(field))
      arrays_.emplace(field, file_.read(field));
  }

  void read(const std::string &field, int64_t row, std::byte *target) const override {
    const std::vector<std::byte> &array = arrays_.at(field);
    const int64_t bytes = std::ssize(array) / description_.rows;
    std::copy_n(array.begin() + row * bytes, bytes, target);
  }

private:
  std::string path_;
  NpzFile file_;
  DataDescription description_;
  std::map<std::string, std::vector<std::byte>> arrays_;
};

} // namespace

std::unique_ptr<Dataset> openArrays(const std::string &path) {
  InputFile file(path);
  const std::string start = file.read(0, std::min<int64_t>(file.size(), 4));
  if (start == "PK\3\4" || start == "PK\5\6")
    return std::make_unique<NpzDataset>(path);
  if (start == "\x93NUM")
    throw InputError("{}: byte 0: a .npy file holds one array without a name; save the model's "
                     "inputs together with numpy.savez",
                     path);
  if (start.starts_with("\x1F\x8B\x08") || start == std::string_view("\0\0\x08\x03", 4))
    throw InputError("{}: byte 0: not a .safetensors or .npz file; for MNIST's files, set "
                     "data.format = \"idx\"",
                     path);
  return std::make_unique<SafetensorsDataset>(std::move(file));
}

} // namespace dtc
