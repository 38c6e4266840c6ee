#include "runtime/device/cpu/matmul.h"

#include "formats/plan/shard.h"
#include "runtime/device/cpu/half_gemm.h"
#include "runtime/device/cpu/mapped_memory.h"
#include "runtime/device/cpu/vector/kernels.h"

#include <algorithm>
#include <array>
#include <new>

namespace dtc::cpu {
namespace {

/// About two microseconds of one core: less is not worth handing to another thread.
constexpr double kLeastTaskFlops = 150e3;
/// A product with no longer side is not worth a call of a library.
constexpr int64_t kShortSide = 64;

/// A launch is a list of products, each cut into the same grid of tiles of `c`. Threads take whole
/// tiles, so the order of each sum does not depend on which thread gets there first.
class MatmulKernel final : public Kernel {
public:
  MatmulKernel(const fb::MatmulT &matmul, const fb::TargetT &target)
      : matmul_(matmul), kernels_(VectorKernels::of(target).gemm),
        products_(TensorSpec{.shape = matmul.batch}.elements()),
        operandType_(toDType(matmul.dtype)), resultType_(matmul.wide ? DType::F32 : operandType_) {
    const fb::MatrixLayoutT &a = *matmul.a, &b = *matmul.b, &c = *matmul.c;
    transposed_ =
        (matmul.n > 1 && c.column_stride != 1) || (matmul.m > 1 && c.row_stride < matmul.n);
    shape_ = {.m = matmul.m,
              .n = matmul.n,
              .k = matmul.k,
              .aRowStride = a.row_stride,
              .aColumnStride = a.column_stride,
              .bRowStride = b.row_stride,
              .bColumnStride = b.column_stride,
              .cRowStride = c.row_stride,
              .accumulates = matmul.addend};
    if (transposed_) {
      std::swap(shape_.m, shape_.n);
      std::swap(shape_.aRowStride, shape_.bColumnStride);
      std::swap(shape_.aColumnStride, shape_.bRowStride);
      shape_.cRowStride = c.column_stride;
    }
    if (std::min({shape_.m, shape_.n, shape_.k}) == 0)
      return;
    multiplier_.emplace(kernels_, shape_);
    if (operandType_ == DType::BF16 && std::max({shape_.m, shape_.n, shape_.k}) > kShortSide)
      native_ = nativeBf16Gemm();
  }

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    const int64_t products = products_ * std::ssize(launch.invocations);
    if (products == 0 || shape_.m == 0 || shape_.n == 0)
      return;
    const double flops =
        2.0 * static_cast<double>(products * shape_.m * shape_.n) * static_cast<double>(shape_.k);
    const auto worthwhile = static_cast<int64_t>(std::clamp(flops / kLeastTaskFlops, 1.0, 1e9));
    const Grid grid = gridOf(products, std::min<int64_t>(pool.threads(), worthwhile));
    const int64_t tiles = products * grid.down * grid.across;
    const int64_t tasks = std::min({tiles, worthwhile, pool.threads() * kMostTasksPerThread});

    const int64_t floats = operandType_ == DType::F32 ? Multiplier::Scratch::floatsFor(kernels_)
                                                      : halfScratchFloats(kernels_);
    float *memory = scratchOf(pool.threads() * floats);
    scratch_.resize(pool.threads());
    for (int64_t thread = 0; thread < pool.threads(); ++thread)
      scratch_[thread] = {memory + thread * floats};
    std::atomic<bool> failed = false;
    pool.run(static_cast<int>(tasks), [&](int task) {
      Multiplier::Scratch &scratch = scratch_[ThreadPool::currentThread()];
      for (int64_t tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile)
        if (!multiply(tileOf(launch, arena, grid, tile), scratch))
          failed = true;
    });
    if (failed)
      throw std::bad_alloc();
  }

private:
  static constexpr int64_t kMostTasksPerThread = 32;

  struct Grid {
    /// The number of tiles.
    int64_t down, across;
    /// The size of one.
    int64_t rows, columns;
  };

  struct Tile : TypedGemm {
    /// Null if it is `c` itself, or there is none.
    const float *addend = nullptr;
  };

  Grid cut(int64_t rows, int64_t columns) const {
    rows = divideUp(rows, GemmKernels::kStrip) * GemmKernels::kStrip;
    columns = divideUp(columns, kWidestLanes) * kWidestLanes;
    return {divideUp(shape_.m, rows), divideUp(shape_.n, columns), rows, columns};
  }

  /// The grid with the shortest estimated time, in which a thread pays for its tiles' arithmetic
  /// and for reading their rows and columns.
  Grid coarseGridOf(int64_t products, int64_t threads) const {
    // What reading a row of `a` or a column of `b` costs, in columns or rows of arithmetic.
    const int64_t rowCost = shape_.aColumnStride == 1 ? 4 : 10, columnCost = 16;
    auto cost = [&](const Grid &grid) {
      const int64_t rounds = divideUp(products * grid.down * grid.across, threads);
      const int64_t tail = grid.columns % kernels_.panel;
      // A tile of one or two vectors keeps the processor less busy.
      const int64_t waste = tail > 0 && 2 * tail <= kernels_.panel ? kernels_.panel / 8 : 0;
      return rounds * (grid.rows + columnCost) * (grid.columns + waste + rowCost);
    };
    Grid best = cut(shape_.m, shape_.n);
    for (int64_t down = threads; down >= 1; --down) {
      const Grid grid = cut(divideUp(shape_.m, down), divideUp(shape_.n, threads / down));
      if (cost(grid) < cost(best))
        best = grid;
    }
    return best;
  }

  /// Cuts further wherever that repeats no packing, so that a fast thread can help a slow one.
  Grid gridOf(int64_t products, int64_t threads) const {
    const Grid coarse = coarseGridOf(products, threads);
    if (threads == 1 || !multiplier_ || operandType_ != DType::F32 ||
        multiplier_->method != Multiplier::Method::Packed)
      return coarse;
    const int64_t blocks = divideUp(coarse.columns, multiplier_->width);
    const int64_t columns =
        blocks == 1 ? coarse.columns
                    : divideUp(divideUp(coarse.columns, blocks), kernels_.panel) * kernels_.panel;
    const int64_t pieces =
        shape_.k > multiplier_->depth ? 1 : divideUp(coarse.rows, GemmKernels::kGroup);
    return cut(divideUp(coarse.rows, pieces), columns);
  }

  /// Tiles that follow each other share their columns.
  Tile tileOf(const fb::LaunchT &launch, std::byte *arena, const Grid &grid, int64_t index) const {
    const int64_t row = index % grid.down * grid.rows;
    const int64_t column = index / grid.down % grid.across * grid.columns;
    int64_t product = index / grid.across / grid.down;

    const std::vector<fb::Buffer> &buffers = launch.invocations[product / products_]->buffers;
    const std::array layouts = {matmul_.a.get(), matmul_.b.get(), matmul_.c.get()};
    std::array offsets = {layouts[0]->offset, layouts[1]->offset, layouts[2]->offset};
    for (int64_t dim = std::ssize(matmul_.batch) - 1; dim >= 0; product /= matmul_.batch[dim--])
      for (size_t i = 0; i < offsets.size(); ++i)
        offsets[i] += product % matmul_.batch[dim] * layouts[i]->batch_strides[dim];
    auto operand = [&](size_t i, int64_t skipped) {
      return arena + buffers[i].offset() + (offsets[i] + skipped) * bytesOf(operandType_);
    };
    auto result = [&](const fb::Buffer &buffer) {
      return arena + buffer.offset() +
             (offsets[2] + row * shape_.cRowStride + column) * bytesOf(resultType_);
    };

    Tile tile = {
        {shape_, operandType_, resultType_, operand(transposed_ ? 1 : 0, row * shape_.aRowStride),
         operand(transposed_ ? 0 : 1, column * shape_.bColumnStride), result(buffers.back())}};
    tile.shape.m = std::min(grid.rows, shape_.m - row);
    tile.shape.n = std::min(grid.columns, shape_.n - column);
    if (matmul_.bias)
      tile.shape.bias = reinterpret_cast<const float *>(arena + buffers[2].offset()) + column;
    if (const std::byte *addend = result(buffers[2 + matmul_.bias]); addend != tile.c)
      tile.addend = reinterpret_cast<const float *>(addend);
    return tile;
  }

  bool multiply(const Tile &tile, Multiplier::Scratch &scratch) const {
    Gemm gemm = tile.shape;
    gemm.c = reinterpret_cast<float *>(tile.c);
    if (gemm.k == 0) {
      const int64_t bytes = bytesOf(resultType_);
      for (int64_t row = 0; row < gemm.m; ++row)
        std::fill_n(tile.c + row * gemm.cRowStride * bytes, gemm.n * bytes, std::byte{0});
      return true;
    }
    for (int64_t row = 0; tile.addend && row < gemm.m; ++row)
      std::copy_n(tile.addend + row * gemm.cRowStride, gemm.n, gemm.c + row * gemm.cRowStride);
    if (operandType_ != DType::F32)
      return multiplyHalves(tile, kernels_, native_, scratch.floats);
    gemm.a = reinterpret_cast<const float *>(tile.a);
    gemm.b = reinterpret_cast<const float *>(tile.b);
    multiplier_->multiply(gemm, scratch);
    return true;
  }

  const fb::MatmulT &matmul_;
  const GemmKernels &kernels_;
  /// In one invocation.
  int64_t products_;
  DType operandType_, resultType_;
  /// Whether `c` is column-major, so that the kernel computes its transpose from b's and a's.
  bool transposed_;
  /// One whole product, without its addresses.
  Gemm shape_{};
  /// Nothing if the product is empty.
  std::optional<Multiplier> multiplier_;
  NativeGemmFunction native_ = nullptr;
  /// For each thread.
  std::vector<Multiplier::Scratch> scratch_;
};

} // namespace

std::unique_ptr<Kernel> makeMatmulKernel(const fb::MatmulT &matmul, const fb::TargetT &target) {
  return std::make_unique<MatmulKernel>(matmul, target);
}

} // namespace dtc::cpu
