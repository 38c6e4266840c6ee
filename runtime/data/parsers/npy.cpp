#include "runtime/data/parsers/npy.h"

#include "support/error.h"

#include <charconv>
#include <map>

namespace dtc::data {
namespace {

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

} // namespace

std::optional<StoredArray> parseNpy(const std::shared_ptr<const Bytes> &bytes) {
  static const std::map<std::string_view, DType> kTypes = {
      {"b1", DType::Bool}, {"u1", DType::U8},  {"u2", DType::I32}, {"u4", DType::I64},
      {"u8", DType::I64},  {"i1", DType::I8},  {"i2", DType::I16}, {"i4", DType::I32},
      {"i8", DType::I64},  {"f2", DType::F16}, {"f4", DType::F32}, {"f8", DType::F64}};
  constexpr uint32_t kMaxHeaderBytes = 1 << 20;

  if (!bytes->startsWith(kNpyMagic))
    throw InputError("{}: byte 0: it is not a .npy file", bytes->name());
  const int64_t lengthBytes = bytes->valueAt<uint8_t>(6) == 1 ? 2 : 4;
  uint32_t length = 0;
  bytes->read(8, lengthBytes, &length);
  const std::string header = length > kMaxHeaderBytes ? "" : bytes->read(8 + lengthBytes, length);
  const std::string_view type = valueOf(header, "descr");
  const std::string_view order = valueOf(header, "fortran_order");
  const auto shape = parseShape(valueOf(header, "shape"));
  if (type.size() < 5 || order.empty() || !shape)
    throw InputError("{}: byte 8: its header is damaged", bytes->name());
  const auto dtype = kTypes.find(type.substr(2, 2));
  if (dtype == kTypes.end() || type[0] != '\'' || type[4] != '\'')
    return std::nullopt;

  StoredArray array{.bytes = bytes,
                    .offset = 8 + lengthBytes + length,
                    .spec = {dtype->second, *shape},
                    .elementBytes = type[3] - '0',
                    .isUnsigned = type[2] == 'u',
                    .bigEndian = type[1] == '>',
                    .columnMajor = order.starts_with("True")};
  if (!array.spec.isValid() ||
      bytes->size() - array.offset != array.spec.elements() * array.elementBytes)
    throw InputError("{}: byte {}: its size does not match {}; it is truncated or damaged",
                     bytes->name(), bytes->size(), array.spec.str());
  return array;
}

} // namespace dtc::data
