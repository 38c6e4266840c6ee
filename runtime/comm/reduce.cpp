#include "runtime/comm/reduce.h"

#include "formats/plan/shard.h"
#include "support/convert.h"

#include <array>
#include <cstring>

namespace dtc {
namespace {

/// Small enough to stay in the first-level cache while all parts pass over it.
constexpr int64_t kBlock = 1024;

template <typename T>
void accumulate(fb::Reduction reduction, T *total, const std::byte *part, int64_t count) {
  auto each = [&](auto combine) {
    for (int64_t i = 0; i < count; ++i) {
      T value;
      std::memcpy(&value, part + i * sizeof(T), sizeof(T));
      total[i] = static_cast<T>(combine(total[i], value));
    }
  };
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  auto isNan = [](T value) { return __builtin_isnan(static_cast<double>(value)); };
  switch (reduction) {
  case fb::Reduction::Sum:
    return each([](T a, T b) { return static_cast<Wrapping>(a) + static_cast<Wrapping>(b); });
  case fb::Reduction::Product:
    return each([](T a, T b) { return static_cast<Wrapping>(a) * static_cast<Wrapping>(b); });
  case fb::Reduction::Max:
    return each([&](T a, T b) { return a > b || isNan(a) ? a : b; });
  case fb::Reduction::Min:
    return each([&](T a, T b) { return a < b || isNan(a) ? a : b; });
  }
}

/// Computes in `T`, which is `working` and holds every value of `dtype`.
template <typename T>
void reduceIn(DType working, DType dtype, fb::Reduction reduction, Group::Parts parts,
              int64_t offset, int64_t count, std::byte *target) {
  std::array<T, kBlock> total, widened;
  const int64_t bytes = bytesOf(dtype);
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t size = std::min(kBlock, count - done);
    convertElements(dtype, parts[0] + offset + done * bytes, working, total.data(), size);
    for (const std::byte *part : parts.subspan(1)) {
      part += offset + done * bytes;
      if (dtype != working) {
        convertElements(dtype, part, working, widened.data(), size);
        part = reinterpret_cast<const std::byte *>(widened.data());
      }
      accumulate(reduction, total.data(), part, size);
    }
    convertElements(working, total.data(), dtype, target + done * bytes, size);
  }
}

} // namespace

void reduceParts(fb::DType dtype, fb::Reduction reduction, Group::Parts parts, int64_t offset,
                 int64_t count, std::byte *target) {
  const DType type = toDType(dtype);
  if (type == DType::F64)
    reduceIn<double>(DType::F64, type, reduction, parts, offset, count, target);
  else if (isFloat(type))
    reduceIn<float>(DType::F32, type, reduction, parts, offset, count, target);
  else
    reduceIn<int64_t>(DType::I64, type, reduction, parts, offset, count, target);
}

} // namespace dtc
