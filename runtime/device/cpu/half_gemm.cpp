#include "runtime/device/cpu/half_gemm.h"

#include "support/halves.h"

#include <algorithm>

namespace dtc::cpu {
namespace {

/// The longest side of a block. Larger ones would not stay in the second-level cache together.
constexpr int64_t kBlock = 384;
/// Rows a power of two apart would share a few sets of the cache.
constexpr int64_t kRowPadding = 16;
constexpr int64_t kHalfBytes = 2;

constexpr int64_t kBlockFloats = kBlock * (kBlock + kRowPadding);

struct Blocks {
  float *a, *b, *c, *multiplier;
};

/// Cuts `size` into equal steps, so that no block is a sliver.
int64_t stepFor(int64_t size) {
  const int64_t blocks = (size + kBlock - 1) / kBlock;
  return ((size + blocks - 1) / blocks + 15) / 16 * 16;
}

int64_t padded(int64_t length) { return length % 128 == 0 ? length + kRowPadding : length; }

/// The copy keeps the block's orientation, and the strides become its own.
void widenBlock(DType type, const std::byte *source, float *target, int64_t rows, int64_t columns,
                int64_t &rowStride, int64_t &columnStride) {
  const bool byRows = columnStride == 1 || columns == 1;
  int64_t &major = byRows ? rowStride : columnStride, &minor = byRows ? columnStride : rowStride;
  const int64_t length = byRows ? columns : rows;
  widenRows(type, source, target, {byRows ? rows : columns, length, major, padded(length)});
  major = padded(length);
  minor = 1;
}

/// Sums the block of c that starts at [row, column] into `block.c`.
bool sumBlock(const TypedGemm &gemm, Gemm block, int64_t row, int64_t column, const Blocks &blocks,
              const GemmKernels &kernels, NativeGemmFunction native) {
  const Gemm &whole = gemm.shape;
  const std::byte *a = gemm.a + row * whole.aRowStride * kHalfBytes;
  const std::byte *b = gemm.b + column * whole.bColumnStride * kHalfBytes;
  if (native)
    return native(block, a, b);
  for (int64_t done = 0, step = stepFor(whole.k); done < whole.k; done += step) {
    Gemm part = block;
    part.k = std::min(step, whole.k - done);
    part.a = blocks.a;
    part.b = blocks.b;
    part.accumulates = block.accumulates || done > 0;
    widenBlock(gemm.operandType, a + done * whole.aColumnStride * kHalfBytes, blocks.a, part.m,
               part.k, part.aRowStride, part.aColumnStride);
    widenBlock(gemm.operandType, b + done * whole.bRowStride * kHalfBytes, blocks.b, part.k, part.n,
               part.bRowStride, part.bColumnStride);
    Multiplier::Scratch scratch = {blocks.multiplier};
    Multiplier(kernels, part).multiply(part, scratch);
  }
  return true;
}

} // namespace

int64_t halfScratchFloats(const GemmKernels &kernels) {
  return 3 * kBlockFloats + Multiplier::Scratch::floatsFor(kernels);
}

bool multiplyHalves(const TypedGemm &gemm, const GemmKernels &kernels, NativeGemmFunction native,
                    float *scratch) {
  const Blocks blocks = {scratch, scratch + kBlockFloats, scratch + 2 * kBlockFloats,
                         scratch + 3 * kBlockFloats};
  const Gemm &whole = gemm.shape;
  const bool isWide = gemm.resultType == DType::F32;
  const int64_t down = isWide && native ? whole.m : stepFor(whole.m);
  const int64_t across = isWide && native ? whole.n : stepFor(whole.n);
  for (int64_t row = 0; row < whole.m; row += down)
    for (int64_t column = 0; column < whole.n; column += across) {
      std::byte *c = gemm.c + (row * whole.cRowStride + column) * bytesOf(gemm.resultType);
      Gemm block = whole;
      block.m = std::min(down, whole.m - row);
      block.n = std::min(across, whole.n - column);
      block.c = isWide ? reinterpret_cast<float *>(c) : blocks.c;
      block.cRowStride = isWide ? whole.cRowStride : padded(block.n);
      if (!sumBlock(gemm, block, row, column, blocks, kernels, native))
        return false;
      if (!isWide)
        narrowRows(gemm.resultType, block.c, c,
                   {block.m, block.n, block.cRowStride, whole.cRowStride});
    }
  return true;
}

} // namespace dtc::cpu
