#include "runtime/data/npz.h"

#include "runtime/plan/shard.h"
#include "support/convert.h"
#include "support/error.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <zip.h>

namespace dtc {
namespace {

/// Reads one member of the archive from its start.
class EntryReader {
public:
  EntryReader(zip *archive, uint64_t entry, const std::string &path, const std::string &name)
      : place_(fmt::format("{}: array '{}'", path, name)),
        file_(zip_fopen_index(archive, entry, 0), zip_fclose) {
    if (!file_)
      fail(zip_strerror(archive));
  }

  void read(void *target, int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
      const int64_t got = readSome(static_cast<char *>(target) + done, bytes - done);
      if (got == 0)
        fail("it is truncated");
      done += got;
    }
  }

  std::string read(int64_t bytes) {
    std::string text(bytes, '\0');
    read(text.data(), bytes);
    return text;
  }

  /// libzip compares the checksum when a read meets the end.
  void finish() {
    char extra = 0;
    if (readSome(&extra, 1) != 0)
      fail("it is longer than its header says");
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError("{}: {}", place_, cause);
  }

private:
  int64_t readSome(void *target, int64_t bytes) {
    const int64_t got = zip_fread(file_.get(), target, std::min<int64_t>(bytes, 1 << 30));
    if (got < 0)
      fail(fmt::format("it is damaged: {}", zip_file_strerror(file_.get())));
    return got;
  }

  std::string place_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> file_;
};

/// What follows `'key':` in the Python dictionary that is a .npy header.
std::string_view valueOf(std::string_view header, std::string_view key) {
  size_t at = header.find(fmt::format("'{}':", key));
  if (at != std::string_view::npos)
    at = header.find_first_not_of(' ', at + key.size() + 3);
  return at == std::string_view::npos ? "" : header.substr(at);
}

std::optional<std::vector<int64_t>> parseShape(std::string_view text) {
  if (!text.starts_with('('))
    return std::nullopt;
  std::vector<int64_t> shape;
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    if (text[at] == ')')
      return shape;
    auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc())
      break;
    at = end - text.data();
  }
  return std::nullopt;
}

std::vector<std::byte> toRowMajor(const std::vector<std::byte> &data, const TensorSpec &spec) {
  std::vector<int64_t> strides(spec.shape.size(), 1);
  for (size_t dim = 1; dim < strides.size(); ++dim)
    strides[dim] = strides[dim - 1] * spec.shape[dim - 1];
  std::vector<std::byte> ordered(data.size());
  const Shard whole = Shard::whole(spec.shape);
  const int64_t bytes = bytesOf(spec.dtype);
  forEachSharedStretch(whole, strides, whole, [&](const Stretch &stretch) {
    convertElements(spec.dtype, &data[stretch.source * bytes], spec.dtype,
                    &ordered[stretch.target * bytes], stretch.count, stretch.sourceStride,
                    stretch.targetStride);
  });
  return ordered;
}

} // namespace

NpzFile::NpzFile(std::string path)
    : path_(std::move(path)), archive_(zip_open(path_.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!archive_)
    throw InputError("{}: zip directory: it cannot be read; the file is truncated or damaged",
                     path_);
  for (int64_t entry = 0; entry < zip_get_num_entries(archive_.get(), 0); ++entry) {
    const char *member = zip_get_name(archive_.get(), entry, 0);
    std::string name = member != nullptr ? member : "";
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/"))
      continue;
    name.resize(name.rfind('.'));
    if (std::optional<Array> array = readHeader(entry, name))
      arrays_[name] = *array;
  }
}

std::optional<NpzFile::Array> NpzFile::readHeader(uint64_t entry, const std::string &name) const {
  static const std::map<std::string_view, DType> kTypes = {
      {"b1", DType::Bool}, {"u1", DType::U8},  {"u2", DType::I32}, {"u4", DType::I64},
      {"u8", DType::I64},  {"i1", DType::I8},  {"i2", DType::I16}, {"i4", DType::I32},
      {"i8", DType::I64},  {"f2", DType::F16}, {"f4", DType::F32}, {"f8", DType::F64}};
  constexpr uint32_t kMaxHeaderBytes = 1 << 20;
  // Deflate cannot shrink data further, so a larger claim is damage and not worth allocating for.
  constexpr uint64_t kMaxCompression = 1032;

  EntryReader reader(archive_.get(), entry, path_, name);
  const std::string magic = reader.read(8);
  const int64_t lengthBytes = magic[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  reader.read(&length, lengthBytes);
  if (!magic.starts_with("\x93NUMPY") || length > kMaxHeaderBytes)
    reader.fail("it is not a .npy file");
  const std::string header = reader.read(length);
  const std::string_view type = valueOf(header, "descr");
  const std::string_view order = valueOf(header, "fortran_order");
  const auto shape = parseShape(valueOf(header, "shape"));
  if (type.size() < 5 || order.empty() || !shape)
    reader.fail("its header is damaged");
  const auto dtype = kTypes.find(type.substr(2, 2));
  if (dtype == kTypes.end() || type[0] != '\'' || type[4] != '\'')
    return std::nullopt;

  Array array{.spec = {dtype->second, *shape},
              .entry = entry,
              .headerBytes = std::ssize(magic) + lengthBytes + length,
              .storedBytes = type[3] - '0',
              .isUnsigned = type[2] == 'u',
              .bigEndian = type[1] == '>',
              .columnMajor = order.starts_with("True")};
  zip_stat_t status{};
  if (zip_stat_index(archive_.get(), entry, 0, &status) != 0 || !array.spec.isValid() ||
      status.size / kMaxCompression > status.comp_size ||
      static_cast<int64_t>(status.size) - array.headerBytes !=
          array.spec.elements() * array.storedBytes)
    reader.fail(
        fmt::format("its size does not match {}; it is truncated or damaged", array.spec.str()));
  return array;
}

std::map<std::string, TensorSpec> NpzFile::arrays() const {
  std::map<std::string, TensorSpec> specs;
  for (const auto &[name, array] : arrays_)
    specs[name] = array.spec;
  return specs;
}

std::vector<std::byte> NpzFile::read(const std::string &name) const {
  const Array &array = arrays_.at(name);
  const int64_t count = array.spec.elements();
  const int64_t stored = array.storedBytes, bytes = bytesOf(array.spec.dtype);
  std::vector<std::byte> data(array.spec.bytes());
  EntryReader reader(archive_.get(), array.entry, path_, name);
  reader.read(array.headerBytes);
  reader.read(data.data(), count * stored);
  reader.finish();

  if (array.bigEndian)
    for (int64_t i = 0; i < count; ++i)
      std::reverse(data.data() + i * stored, data.data() + (i + 1) * stored);
  // Widening runs backwards, so that it never overwrites what it has yet to read.
  if (array.isUnsigned && stored > 1)
    for (int64_t i = count - 1; i >= 0; --i) {
      int64_t value = 0;
      std::memcpy(&value, &data[i * stored], stored);
      if (value < 0)
        reader.fail(fmt::format("element {} is too large for i64", i));
      std::memcpy(&data[i * bytes], &value, bytes);
    }
  if (array.columnMajor)
    return toRowMajor(data, array.spec);
  return data;
}

} // namespace dtc
