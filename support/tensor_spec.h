// Element types and shapes, as files, recipes and plans state them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dtc {

/// Plans store these numbers, so new types go at the end.
enum class DType : uint8_t { Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64 };

int64_t bytesOf(DType dtype);
bool isFloat(DType dtype);
/// "f32", "i64", "bool" and so on.
std::string_view nameOf(DType dtype);
std::optional<DType> parseDType(std::string_view name);

struct TensorSpec {
  DType dtype = DType::F32;
  std::vector<int64_t> shape;

  /// Whether no size is negative and the bytes fit 64 bits. Ask this of a shape from a file.
  bool isValid() const;
  int64_t elements() const;
  int64_t bytes() const { return elements() * bytesOf(dtype); }
  /// "f32[3,224,224]".
  std::string str() const;
  bool operator==(const TensorSpec &) const = default;
};

} // namespace dtc
