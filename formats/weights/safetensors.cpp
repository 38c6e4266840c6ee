#include "formats/weights/safetensors.h"

#include "support/error.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tuple>

namespace dtc {
namespace {

using nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr const char *kMetadataKey = "__metadata__";
/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
// In the order of DType.
constexpr std::array<std::string_view, 10> kTypeNames = {"BOOL", "U8",  "I8",   "I16", "I32",
                                                         "I64",  "F16", "BF16", "F32", "F64"};

/// What a file that is not safetensors seems to be, judged by its first bytes.
std::string_view guessOtherFormat(std::string_view start) {
  if (start.starts_with("version "))
    return "; it is a Git LFS pointer, so fetch the file that it stands for";
  if (start.starts_with("PK"))
    return "; it is a zip archive, such as .npz or .pth";
  return "";
}

json::object_t parseHeader(const std::string &path, const std::string &text) {
  json::object_t entries;
  json *entry = nullptr;
  // After each object, the parser searches all that it has kept of the object around it. So each
  // entry is taken away from it, or the time would grow with the square of their number.
  auto take = [&](int depth, json::parse_event_t event, json &parsed) {
    using Event = json::parse_event_t;
    if (depth > 4)
      throw InputError("{}: header: it nests too deeply for safetensors", path);
    if (depth != 1 || event == Event::object_start || event == Event::array_start)
      return true;
    if (event == Event::key) {
      const auto [added, isNew] = entries.emplace(parsed.get<std::string>(), nullptr);
      if (!isNew)
        throw InputError("{}: tensor '{}': the header lists it twice", path, added->first);
      entry = &added->second;
      return true;
    }
    *entry = parsed;
    return event != Event::object_end;
  };
  try {
    std::ignore = json::parse(text, take);
    return entries;
  } catch (const json::parse_error &error) {
    throw InputError("{}: byte {}: the header is damaged: it is not valid JSON", path,
                     kLengthBytes + error.byte - 1);
  } catch (const json::exception &) {
    throw InputError("{}: header: it is damaged: a number is out of range", path);
  }
}

std::optional<std::vector<int64_t>> sizesAt(const json &entry, const char *key) {
  auto list = entry.find(key);
  if (list == entry.end() || !list->is_array())
    return std::nullopt;
  std::vector<int64_t> sizes;
  for (const json &item : *list) {
    if (!item.is_number_unsigned() || item.get<int64_t>() < 0)
      return std::nullopt;
    sizes.push_back(item.get<int64_t>());
  }
  return sizes;
}

StoredTensor parseEntry(const InputFile &file, int64_t dataStart, const std::string &name,
                        const json &entry, bool takesUnsigned) {
  const std::string place = fmt::format("{}: tensor '{}'", file.path(), name);
  auto shape = sizesAt(entry, "shape");
  auto range = sizesAt(entry, "data_offsets");
  auto dtype = entry.find("dtype");
  if (!shape || !range || range->size() != 2 || dtype == entry.end() || !dtype->is_string())
    throw InputError("{}: the header needs a valid dtype, shape and data_offsets", place);
  std::string stated = dtype->get<std::string>();
  const bool isUnsigned = takesUnsigned && stated.starts_with('U') && stated != "U8";
  if (isUnsigned)
    stated.front() = 'I';
  const auto *typeName = std::ranges::find(kTypeNames, stated);
  if (typeName == kTypeNames.end())
    throw InputError("{}: dtype {} is not supported", place, dtype->get<std::string>());

  TensorSpec spec{static_cast<DType>(typeName - kTypeNames.begin()), *shape};
  const int64_t first = range->front(), last = range->back();
  if (!spec.isValid() || spec.bytes() != last - first)
    throw InputError("{}: {} does not match its {} bytes", place, spec.str(), last - first);
  if (last > file.size() - dataStart)
    throw InputError("{}: the file is truncated: it has {} bytes, and the tensor ends at byte {}",
                     place, file.size(), static_cast<uint64_t>(last) + dataStart);
  return {spec, dataStart + first, isUnsigned};
}

} // namespace

std::map<std::string, StoredTensor> readSafetensorsHeader(const InputFile &file,
                                                          bool takesUnsigned) {
  if (file.size() <= kLengthBytes)
    throw InputError("{}: byte {}: the file is {}", file.path(), file.size(),
                     file.size() == 0 ? "empty" : "truncated");
  uint64_t length = 0;
  file.read(0, kLengthBytes, &length);
  const std::string start = file.read(0, kLengthBytes + 1);
  if (length > kMaxHeaderBytes || start.back() != '{')
    throw InputError("{}: byte 0: not a safetensors file{}", file.path(), guessOtherFormat(start));
  const int64_t dataStart = kLengthBytes + static_cast<int64_t>(length);
  const json::object_t header =
      parseHeader(file.path(), file.read(kLengthBytes, dataStart - kLengthBytes));

  std::map<std::string, StoredTensor> tensors;
  std::vector<std::tuple<int64_t, int64_t, std::string>> ranges;
  for (const auto &[name, entry] : header) {
    if (name == kMetadataKey)
      continue;
    const StoredTensor &tensor = tensors[name] =
        parseEntry(file, dataStart, name, entry, takesUnsigned);
    ranges.emplace_back(tensor.offset, tensor.spec.bytes(), name);
  }
  std::ranges::sort(ranges);
  int64_t end = dataStart;
  for (const auto &[offset, bytes, name] : ranges) {
    if (offset != end)
      throw InputError("{}: tensor '{}': it starts at byte {}, but the one before ends at byte {}",
                       file.path(), name, offset, end);
    end += bytes;
  }
  if (end != file.size())
    throw InputError("{}: byte {}: {} bytes follow the last tensor", file.path(), end,
                     file.size() - end);
  return tensors;
}

std::string SafetensorsWriter::headerOf(const std::vector<Entry> &tensors) {
  // Hugging Face's loaders refuse a file without this.
  json header = {{kMetadataKey, {{"format", "pt"}}}};
  int64_t dataBytes = 0;
  for (const auto &[name, spec] : tensors) {
    if (name == kMetadataKey)
      throw InputError("tensor '{}': safetensors files keep this name for themselves; rename it",
                       name);
    header[name] = {{"dtype", kTypeNames.at(static_cast<size_t>(spec.dtype))},
                    {"shape", spec.shape},
                    {"data_offsets", {dataBytes, dataBytes + spec.bytes()}}};
    dataBytes += spec.bytes();
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const int64_t length = std::ssize(text);
  return std::string(reinterpret_cast<const char *>(&length), kLengthBytes) + text;
}

SafetensorsWriter::SafetensorsWriter(const std::string &path, const std::vector<Entry> &tensors)
    : file_(path) {
  const std::string header = headerOf(tensors);
  fileBytes_ = std::ssize(header);
  for (const Entry &tensor : tensors)
    fileBytes_ += tensor.second.bytes();
  write(header.data(), std::ssize(header));
}

void SafetensorsWriter::write(const void *data, int64_t bytes) {
  file_.write(data, bytes);
  checksum_.add(data, bytes);
  written_ += bytes;
}

void SafetensorsWriter::commit() {
  if (written_ != fileBytes_)
    throw std::logic_error("the tensors that were written differ from those that were listed");
  file_.commit();
}

} // namespace dtc
