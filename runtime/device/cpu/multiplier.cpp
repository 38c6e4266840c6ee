#include "runtime/device/cpu/multiplier.h"

#include "runtime/device/cpu/vector/matrix.h"

namespace dtc::cpu {
namespace {

/// With no more rows than this, copying `b` costs more than it saves.
constexpr int64_t kFewRows = 48;
/// So does copying a `b` that the first-level cache holds.
constexpr int64_t kSmallFloats = 4096;
/// A longer strip of `a` would not stay in the first-level cache.
constexpr int64_t kLongestDepth = 1024;
/// Of a panel that is read where it lies, and should stay in that cache too.
constexpr int64_t kUnpackedDepth = 96;
/// Threads take whole blocks, and a strip of `c` should not cover many pages.
constexpr int64_t kWidestBlock = 1024;

/// The even step of at most `most` that covers `size`, in multiples of `unit`.
int64_t evenStep(int64_t size, int64_t most, int64_t unit) {
  const int64_t units = divideUp(size, unit);
  return divideUp(units, divideUp(units, std::max<int64_t>(most / unit, 1))) * unit;
}

} // namespace

Multiplier::Multiplier(const GemmKernels &kernels, const Gemm &whole) : kernels(kernels) {
  const bool hasFewRows = whole.m <= kFewRows;
  if (whole.bColumnStride == 1 && whole.n % kernels.lanes == 0 &&
      (hasFewRows || (whole.k * whole.n <= kSmallFloats && whole.m * whole.k <= kSmallFloats)))
    method = Method::ByRows;
  else if (hasFewRows && whole.aColumnStride == 1 && whole.bRowStride == 1 &&
           whole.k % kernels.lanes == 0 && whole.k >= 8 * kernels.lanes)
    method = Method::ByColumns;

  const int64_t most = method == Method::ByRows   ? kUnpackedDepth
                       : whole.aColumnStride != 1 ? GemmKernels::kCopiedDepth
                                                  : kLongestDepth;
  depth = evenStep(whole.k, most, method == Method::ByColumns ? kernels.lanes : 1);
  width = evenStep(whole.n, std::min(kernels.blockFloats / depth, kWidestBlock), kernels.panel);
}

void Multiplier::multiply(const Gemm &part, Scratch &scratch) const {
  for (int64_t column = 0; column < part.n; column += width)
    for (int64_t term = 0; term < part.k; term += depth) {
      const Gemm block = part.part(0, part.m, column, std::min(width, part.n - column), term,
                                   std::min(depth, part.k - term));
      if (method == Method::ByRows) {
        kernels.multiplyByRows(block);
      } else if (method == Method::ByColumns) {
        kernels.multiplyByColumns(block);
      } else {
        if (scratch.packed != block.b || scratch.columns != block.n)
          kernels.pack(block, scratch.floats);
        scratch.packed = block.b;
        scratch.columns = block.n;
        kernels.multiplyPacked(block, scratch.floats, scratch.floats + kernels.blockFloats);
      }
    }
}

} // namespace dtc::cpu
