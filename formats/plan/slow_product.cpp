#include "formats/plan/slow_product.h"

#include "formats/plan/shard.h"
#include "formats/plan/tensor_cores.h"

#include <fmt/format.h>

namespace dtc {

std::optional<SlowProduct> whyProductIsSlow(const fb::MatmulT &matmul) {
  const int64_t bytes = bytesOf(toDType(matmul.dtype));
  if (bytes > 2 && !matmul.tf32)
    return SlowProduct{SlowProduct::Cause::FullPrecision,
                       fmt::format("its operands are {}, which tensor cores do not multiply",
                                   nameOf(toDType(matmul.dtype)))};

  auto storageOf = [](const fb::MatrixLayoutT &layout, int64_t elementBytes, int64_t rows,
                      int64_t columns) {
    return MatrixStorage{elementBytes, layout.offset,     layout.batch_strides, rows,
                         columns,      layout.row_stride, layout.column_stride};
  };
  const std::pair<const char *, MatrixStorage> matrices[] = {
      {"first operand", storageOf(*matmul.a, bytes, matmul.m, matmul.k)},
      {"second operand", storageOf(*matmul.b, bytes, matmul.k, matmul.n)},
      {"result", storageOf(*matmul.c, matmul.wide ? 4 : bytes, matmul.m, matmul.n)}};
  for (const auto &[name, matrix] : matrices)
    if (!matrix.isAligned())
      return SlowProduct{
          SlowProduct::Cause::Misaligned,
          fmt::format("its {} has rows of {} elements that are not aligned to {} bytes", name,
                      matrix.lineLength(), kTensorCoreBytes)};
  return std::nullopt;
}

} // namespace dtc
