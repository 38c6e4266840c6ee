#include "support/tensor_spec.h"

#include <array>
#include <fmt/format.h>
#include <functional>
#include <numeric>

namespace dtc {
namespace {

struct DTypeFacts {
  std::string_view name;
  int64_t bytes;
};

// In the order of DType.
constexpr std::array<DTypeFacts, 10> kDTypes = {{{"bool", 1},
                                                 {"u8", 1},
                                                 {"i8", 1},
                                                 {"i16", 2},
                                                 {"i32", 4},
                                                 {"i64", 8},
                                                 {"f16", 2},
                                                 {"bf16", 2},
                                                 {"f32", 4},
                                                 {"f64", 8}}};

} // namespace

int64_t bytesOf(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).bytes; }

bool isFloat(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16 || dtype == DType::F32 || dtype == DType::F64;
}

std::string_view nameOf(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)).name; }

std::optional<DType> parseDType(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i)
    if (kDTypes[i].name == name)
      return static_cast<DType>(i);
  return std::nullopt;
}

bool TensorSpec::isValid() const {
  int64_t total = bytesOf(dtype);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(total, size == 0 ? 1 : size, &total))
      return false;
  return true;
}

int64_t TensorSpec::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string TensorSpec::str() const {
  return fmt::format("{}[{}]", nameOf(dtype), fmt::join(shape, ","));
}

} // namespace dtc
