#include "runtime/device/cpu/matmul.h"

#include "runtime/device/cpu/half_gemm.h"
#include "runtime/plan/shard.h"

#include <algorithm>
#include <array>
#include <new>
#include <numeric>

namespace dtc::cpu {
namespace {

/// About two microseconds of one core: less is not worth handing to another thread.
constexpr double kLeastTaskFlops = 150e3;
/// Tiles start at multiples of this, which keeps the vectors of all but the last one full.
constexpr int64_t kTileAlignment = 16;

int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// A launch is a list of products, each cut into the same grid of tiles of `c`. Threads take whole
/// tiles, so the order of each sum does not depend on which thread gets there first.
class MatmulKernel final : public Kernel {
public:
  explicit MatmulKernel(const fb::MatmulT &matmul)
      : batch_(matmul.batch), products_(TensorSpec{.shape = batch_}.elements()),
        layouts_{matmul.a.get(), matmul.b.get(), matmul.c.get()},
        operandType_(toDType(matmul.dtype)), resultType_(matmul.wide ? DType::F32 : operandType_) {
    const auto &[a, b, c] = layouts_;
    transposed_ =
        (matmul.n > 1 && c->column_stride != 1) || (matmul.m > 1 && c->row_stride < matmul.n);
    shape_ = {.m = matmul.m,
              .n = matmul.n,
              .k = matmul.k,
              .aRowStride = a->row_stride,
              .aColumnStride = a->column_stride,
              .bRowStride = b->row_stride,
              .bColumnStride = b->column_stride,
              .cRowStride = c->row_stride};
    if (transposed_) {
      std::swap(shape_.m, shape_.n);
      std::swap(shape_.aRowStride, shape_.bColumnStride);
      std::swap(shape_.aColumnStride, shape_.bRowStride);
      shape_.cRowStride = c->column_stride;
    }
    multiply_ = smallGemm(shape_.m, shape_.n, shape_.k);
    if (multiply_ || shape_.k == 0)
      return;
    multiply_ = libraryGemm();
    if (operandType_ == DType::BF16)
      native_ = libraryBf16Gemm();
  }

  void run(const fb::LaunchT &launch, std::byte *arena, ThreadPool &pool) override {
    const int64_t products = products_ * std::ssize(launch.calls);
    if (products == 0 || shape_.m == 0 || shape_.n == 0)
      return;
    const double flops =
        2.0 * static_cast<double>(products * shape_.m * shape_.n) * static_cast<double>(shape_.k);
    const auto worthwhile = static_cast<int64_t>(std::clamp(flops / kLeastTaskFlops, 1.0, 1e9));
    const int64_t threads = std::min<int64_t>(pool.threads(), worthwhile);
    // Cutting a product repeats its packing, so do it only where whole ones would not balance.
    const bool balanced = products >= threads * kTasksPerThread;
    const Grid grid = gridOf(balanced ? 1 : threads / std::gcd(threads, products));
    const int64_t tiles = products * grid.down * grid.across;
    const int64_t tasks = std::min({tiles, worthwhile, threads * kTasksPerThread});

    std::atomic<bool> failed = false;
    pool.run(static_cast<int>(tasks), [&](int task) {
      for (int64_t tile = tiles * task / tasks; tile < tiles * (task + 1) / tasks; ++tile)
        if (!multiply(tileOf(launch, arena, grid, tile)))
          failed = true;
    });
    if (failed)
      throw std::bad_alloc();
  }

private:
  struct Grid {
    /// The number of tiles.
    int64_t down, across;
    /// The size of one.
    int64_t rows, columns;
  };

  /// At most `count` tiles, as square as may be, since each reads all of its rows and columns.
  Grid gridOf(int64_t count) const {
    auto side = [](int64_t size, int64_t parts) {
      return std::min(size, divideUp(divideUp(size, parts), kTileAlignment) * kTileAlignment);
    };
    auto cost = [](int64_t rows, int64_t columns) {
      return (rows + kTileAlignment) * (columns + kTileAlignment);
    };
    int64_t rows = shape_.m, columns = shape_.n;
    for (int64_t down = count; down >= 1; --down) {
      const int64_t height = side(shape_.m, down), width = side(shape_.n, count / down);
      if (cost(height, width) < cost(rows, columns)) {
        rows = height;
        columns = width;
      }
    }
    return {divideUp(shape_.m, rows), divideUp(shape_.n, columns), rows, columns};
  }

  TypedGemm tileOf(const fb::LaunchT &launch, std::byte *arena, const Grid &grid,
                   int64_t tile) const {
    const int64_t column = tile % grid.across * grid.columns;
    const int64_t row = tile / grid.across % grid.down * grid.rows;
    int64_t product = tile / grid.across / grid.down;

    const fb::CallT &call = *launch.calls[product / products_];
    std::array offsets = {layouts_[0]->offset, layouts_[1]->offset, layouts_[2]->offset};
    for (int64_t dim = std::ssize(batch_) - 1; dim >= 0; product /= batch_[dim--])
      for (size_t i = 0; i < offsets.size(); ++i)
        offsets[i] += product % batch_[dim] * layouts_[i]->batch_strides[dim];
    auto address = [&](size_t matrix, int64_t skipped, DType type) {
      return arena + call.buffers[matrix].offset() + (offsets[matrix] + skipped) * bytesOf(type);
    };

    Gemm shape = shape_;
    shape.m = std::min(grid.rows, shape_.m - row);
    shape.n = std::min(grid.columns, shape_.n - column);
    return {shape,
            operandType_,
            resultType_,
            address(transposed_ ? 1 : 0, row * shape.aRowStride, operandType_),
            address(transposed_ ? 0 : 1, column * shape.bColumnStride, operandType_),
            address(2, row * shape.cRowStride + column, resultType_)};
  }

  bool multiply(const TypedGemm &tile) const {
    Gemm gemm = tile.shape;
    if (gemm.k == 0) {
      const int64_t bytes = bytesOf(resultType_);
      for (int64_t row = 0; row < gemm.m; ++row)
        std::fill_n(tile.c + row * gemm.cRowStride * bytes, gemm.n * bytes, std::byte{0});
      return true;
    }
    if (operandType_ != DType::F32)
      return multiplyHalves(tile, multiply_, native_);
    gemm.a = reinterpret_cast<const float *>(tile.a);
    gemm.b = reinterpret_cast<const float *>(tile.b);
    gemm.c = reinterpret_cast<float *>(tile.c);
    return multiply_(gemm);
  }

  std::vector<int64_t> batch_;
  /// In one call.
  int64_t products_;
  std::array<const fb::MatrixLayoutT *, 3> layouts_;
  DType operandType_, resultType_;
  /// Whether `c` is column-major, so that the kernel computes its transpose from b's and a's.
  bool transposed_;
  /// One whole product, without its addresses.
  Gemm shape_{};
  GemmFunction multiply_;
  NativeGemmFunction native_ = nullptr;
};

} // namespace

std::unique_ptr<Kernel> makeMatmulKernel(const fb::MatmulT &matmul) {
  return std::make_unique<MatmulKernel>(matmul);
}

} // namespace dtc::cpu
