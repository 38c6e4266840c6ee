// A correlation as products of tiles that are gathered into the second-level cache: of patches, or
// of their transforms by Winograd's F(2x2, 3x3), as Lavin and Gray (2016) give it.
// Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/simd.h"
#include "runtime/device/cpu/vector/slide.h"

namespace dtc::cpu {

template <int Lanes>
class CorrelationBlocks : Simd<Lanes> {
public:
  static void correlate(const Slide &slide, const Slide::Item &item, float *scratch) {
    CorrelationBlocks blocks(slide, item, scratch);
    if (slide.shape.winograd)
      slide.shape.parts > 0 ? blocks.sumTransforms() : blocks.multiplyTransforms();
    else
      slide.shape.parts > 0 ? blocks.sumPatches() : blocks.multiplyPatches();
  }

private:
  using S = Simd<Lanes>;
  using S::at, S::load, S::multiply, S::padded, S::store;
  using typename S::Floats;
  using Range = Slide::Range;
  static constexpr int64_t kPlanes = Slide::kPlanes;

  CorrelationBlocks(const Slide &slide, const Slide::Item &item, float *scratch)
      : slide_(slide), shape_(slide.shape), item_(item),
        x_(slide.x.from(0, item.group * shape_.channels)),
        y_(slide.y.from(0, item.group * shape_.outputs + item.outputs.first)),
        outputs_(item.outputs.size()), outputStride_(Slide::strideOf(outputs_)), free_(scratch) {}

  float *take(int64_t floats) { return std::exchange(free_, free_ + floats); }

  /// The next of the even steps of at most `most` that cover the range from `first` on.
  static Range stepOf(int64_t first, Range all, int64_t most) {
    return {first, first + divideUp(all.end - first, divideUp(all.end - first, most))};
  }

  /// `sums` (+)= `tile` times these rows of the filters.
  void applyFilters(int64_t plane, const float *tile, int64_t stride, int64_t rows, Range depth,
                    float *sums) const {
    for (int64_t done = 0; done < outputs_; done += shape_.panel)
      multiply({rows, std::min(shape_.panel, outputs_ - done), depth.size(), tile, stride, 1,
                slide_.filtersAt(item_, plane, item_.outputs.first + done, depth.first),
                shape_.panel, sums + done, outputStride_, /*accumulates=*/depth.first > 0});
  }

  /// The filters += the transpose of `tile` times `gradients`.
  void addToFilters(int64_t plane, const float *tile, int64_t stride, int64_t rows,
                    const float *gradients) const {
    for (int64_t done = 0; done < outputs_; done += shape_.panel)
      multiply({item_.depth.size(), std::min(shape_.panel, outputs_ - done), rows, tile, 1, stride,
                gradients + done, outputStride_,
                slide_.filtersAt(item_, plane, item_.outputs.first + done, item_.depth.first),
                shape_.panel, /*accumulates=*/true});
  }

  void clearFilters() const {
    for (int64_t plane = 0; plane < slide_.planes(); ++plane)
      for (int64_t output = item_.outputs.first; output < item_.outputs.end; output += shape_.panel)
        std::fill_n(slide_.filtersAt(item_, plane, output, item_.depth.first),
                    item_.depth.size() * shape_.panel, 0.0F);
  }

  //===--- Patches ---===//

  void multiplyPatches() {
    const int64_t rows = item_.rows.size();
    const int64_t stride =
        Slide::strideOf(std::min(item_.depth.size(), Slide::kDepthStep) + kWidestLanes);
    float *patches = take(rows * stride), *sums = take(rows * outputStride_);
    for (Range depth; depth.end < item_.depth.end;) {
      depth = stepOf(depth.end, item_.depth, Slide::kDepthStep);
      gather(item_.rows, depth, patches, stride);
      applyFilters(0, patches, stride, rows, depth, sums);
    }
    store(sums, outputStride_, rows, outputs_, y_.from(item_.rows.first));
  }

  void sumPatches() {
    const int64_t stride = Slide::strideOf(item_.depth.size() + kWidestLanes);
    float *patches = take(Slide::kRowStep * stride);
    float *gradients = take(Slide::kRowStep * outputStride_);
    clearFilters();
    for (Range rows = {0, item_.rows.first}; rows.end < item_.rows.end;) {
      rows = stepOf(rows.end, item_.rows, Slide::kRowStep);
      gather(rows, item_.depth, patches, stride);
      load(y_.from(rows.first), rows.size(), outputs_, gradients, outputStride_);
      addToFilters(0, patches, stride, rows.size(), gradients);
    }
  }

  /// Goes by runs, which are contiguous in the image: a tap's channels, or those of a whole row of
  /// taps. A run may spill a vector into the next, which is written after it.
  void gather(Range rows, Range depth, float *patches, int64_t stride) const {
    const auto &size = shape_.sizes, &positions = shape_.positions, &taps = shape_.taps;
    const int64_t channels = shape_.channels;
    const int64_t joined = shape_.groups == 1 && shape_.dilations[2] == 1 ? taps[2] : 1;
    const int64_t length = joined * channels;
    for (int64_t run = depth.first / length; run * length < depth.end; ++run) {
      const int64_t first = std::max(depth.first - run * length, int64_t{0});
      const int64_t end = std::min(depth.end - run * length, length);
      const std::array tap = {run * joined / taps[2] / taps[1], run * joined / taps[2] % taps[1],
                              run * joined % taps[2]};
      float *target = patches + run * length + first - depth.first;
      for (int64_t row = rows.first; row < rows.end;) {
        const int64_t line = row / positions[2], column = row % positions[2];
        const int64_t count = std::min(positions[2] - column, rows.end - row);
        const int64_t z = placeOf(0, line / positions[1] % positions[0], tap[0]);
        const int64_t y = placeOf(1, line % positions[1], tap[1]);
        const bool isInside = z >= 0 && z < size[0] && y >= 0 && y < size[1];
        const int64_t start =
            ((line / positions[1] / positions[0] * size[0] + z) * size[1] + y) * size[2];
        for (int64_t i = 0; i < count; ++i, target += stride) {
          const int64_t x = placeOf(2, column + i, tap[2]);
          const int64_t from = std::clamp(-x * channels, first, end);
          const int64_t to = isInside ? std::clamp((size[2] - x) * channels, from, end) : from;
          clear(target, from - first);
          if (to > from)
            copy((start + x) * x_.rowStride + from, to - from, target + from - first);
          clear(target + to - first, end - to);
        }
        row += count;
      }
    }
  }

  int64_t placeOf(size_t dim, int64_t position, int64_t tap) const {
    return position * shape_.strides[dim] + tap * shape_.dilations[dim] - shape_.padding[dim];
  }

  static void clear(float *target, int64_t count) {
    for (int64_t i = 0; i < count; i += Lanes)
      at(target + i) = 0;
  }

  /// From the image's element `first` on. Reading a whole last vector is safe short of its end.
  void copy(int64_t first, int64_t count, float *target) const {
    if (x_.dtype != DType::F32 || first + padded(count) > readable_)
      return load(x_.from(0, first), 1, count, target, 0);
    const auto *source = reinterpret_cast<const float *>(x_.data) + first;
    for (int64_t i = 0; i < count; i += Lanes)
      at(target + i) = at(source + i);
  }

  //===--- Winograd's method ---===//

  /// Sixteen tiles, one after another.
  struct Planes {
    float *at(int64_t plane, int64_t row = 0) const { return data + plane * step + row * stride; }
    float *data;
    int64_t stride, step;
  };

  /// An odd number of rows keeps the planes in different sets of the cache.
  Planes takePlanes(int64_t rows, int64_t stride) {
    return {take(kPlanes * (rows | 1) * stride), stride, (rows | 1) * stride};
  }

  void multiplyTransforms() {
    const int64_t tiles = item_.rows.size();
    const Planes inputs = takePlanes(tiles, Slide::strideOf(item_.depth.size()));
    const Planes sums = takePlanes(tiles, outputStride_);
    float *spare = take(kPlanes * (inputs.stride + outputStride_));
    for (int64_t tile = 0; tile < tiles; ++tile)
      transformInput(item_.rows.first + tile, inputs.at(0, tile), inputs.step, spare);
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      applyFilters(plane, inputs.at(plane), inputs.stride, tiles, item_.depth, sums.at(plane));
    for (int64_t tile = 0; tile < tiles; ++tile)
      restoreOutput(item_.rows.first + tile, sums.at(0, tile), sums.step, spare);
  }

  void sumTransforms() {
    const Planes inputs = takePlanes(Slide::kTileStep, Slide::strideOf(item_.depth.size()));
    const Planes gradients = takePlanes(Slide::kTileStep, outputStride_);
    float *spare = take(kPlanes * (inputs.stride + outputStride_));
    clearFilters();
    for (Range tiles = {0, item_.rows.first}; tiles.end < item_.rows.end;) {
      tiles = stepOf(tiles.end, item_.rows, Slide::kTileStep);
      for (int64_t tile = 0; tile < tiles.size(); ++tile) {
        transformInput(tiles.first + tile, inputs.at(0, tile), inputs.step, spare);
        transformGradient(tiles.first + tile, gradients.at(0, tile), gradients.step, spare);
      }
      for (int64_t plane = 0; plane < kPlanes; ++plane)
        addToFilters(plane, inputs.at(plane), inputs.stride, tiles.size(), gradients.at(plane));
    }
  }

  /// The rows of an image at a square of positions, or -1 outside it. `shift` is for each
  /// dimension.
  template <size_t Side>
  std::array<int64_t, Side * Side> squareOf(int64_t tile, const std::vector<int64_t> &sizes,
                                            std::array<int64_t, 2> shift) const {
    const int64_t across = divideUp(shape_.positions[2], 2),
                  down = divideUp(shape_.positions[1], 2);
    const int64_t image = tile / across / down;
    const int64_t top = tile / across % down * 2 - shift[0], left = tile % across * 2 - shift[1];
    std::array<int64_t, Side * Side> rows{};
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto y = top + static_cast<int64_t>(i / Side),
                 x = left + static_cast<int64_t>(i % Side);
      const bool isInside = y >= 0 && y < sizes[1] && x >= 0 && x < sizes[2];
      rows[i] = isInside ? (image * sizes[1] + y) * sizes[2] + x : -1;
    }
    return rows;
  }

  /// Each row as whole vectors of f32: where it lies if it is that already, or else in `spare`.
  template <size_t Count>
  static std::array<const float *, Count>
  read(const Matrix &image, int64_t columns, const std::array<int64_t, Count> &rows, float *spare) {
    std::array<const float *, Count> pointers{};
    for (size_t i = 0; i < Count; ++i, spare += padded(columns)) {
      pointers[i] = spare;
      if (rows[i] < 0)
        clear(spare, columns);
      else if (image.dtype == DType::F32 && columns % Lanes == 0)
        pointers[i] = &image.at<float>(rows[i]);
      else
        load(image.from(rows[i]), 1, columns, spare, 0);
    }
    return pointers;
  }

  void transformInput(int64_t tile, float *target, int64_t step, float *spare) const {
    const int64_t columns = item_.depth.size();
    const auto d =
        read(x_.from(0, item_.depth.first), columns,
             squareOf<4>(tile, shape_.sizes, {shape_.padding[1], shape_.padding[2]}), spare);
    for (int64_t c = 0; c < columns; c += Lanes) {
      Floats t[4][4];
#pragma unroll
      for (int x = 0; x < 4; ++x) {
        const Floats second = at(d[4 + x] + c), third = at(d[8 + x] + c);
        t[0][x] = at(d[x] + c) - third;
        t[1][x] = second + third;
        t[2][x] = third - second;
        t[3][x] = second - at(d[12 + x] + c);
      }
#pragma unroll
      for (int64_t y = 0; y < 4; ++y) {
        float *row = target + 4 * y * step + c;
        at(row) = t[y][0] - t[y][2];
        at(row + step) = t[y][1] + t[y][2];
        at(row + 2 * step) = t[y][2] - t[y][1];
        at(row + 3 * step) = t[y][1] - t[y][3];
      }
    }
  }

  void restoreOutput(int64_t tile, const float *sums, int64_t step, float *spare) const {
    const std::array rows = squareOf<2>(tile, shape_.positions, {0, 0});
    const bool isInPlace = y_.dtype == DType::F32 && outputs_ % Lanes == 0;
    std::array<float *, 4> targets{};
    for (int i = 0; i < 4; ++i)
      targets[i] = isInPlace && rows[i] >= 0 ? &y_.at<float>(rows[i]) : spare + i * outputStride_;
    for (int64_t c = 0, end = outputs_; c < end; c += Lanes) {
      Floats t[2][4];
#pragma unroll
      for (int x = 0; x < 4; ++x) {
        const float *column = sums + x * step + c;
        t[0][x] = at(column) + at(column + 4 * step) + at(column + 8 * step);
        t[1][x] = at(column + 4 * step) - at(column + 8 * step) - at(column + 12 * step);
      }
#pragma unroll
      for (size_t y = 0; y < 2; ++y) {
        at(targets[2 * y] + c) = t[y][0] + t[y][1] + t[y][2];
        at(targets[2 * y + 1] + c) = t[y][1] - t[y][2] - t[y][3];
      }
    }
    for (int i = 0; i < 4 && !isInPlace; ++i)
      if (rows[i] >= 0)
        store(targets[i], 0, 1, outputs_, y_.from(rows[i]));
  }

  /// The adjoint of `restoreOutput`.
  void transformGradient(int64_t tile, float *target, int64_t step, float *spare) const {
    const auto g = read(y_, outputs_, squareOf<2>(tile, shape_.positions, {0, 0}), spare);
    for (int64_t c = 0, end = outputs_; c < end; c += Lanes) {
      const Floats a = at(g[0] + c), b = at(g[1] + c), lowA = at(g[2] + c), lowB = at(g[3] + c);
      const Floats t[4][2] = {{a, b}, {a + lowA, b + lowB}, {a - lowA, b - lowB}, {-lowA, -lowB}};
#pragma unroll
      for (int64_t y = 0; y < 4; ++y) {
        float *row = target + 4 * y * step + c;
        at(row) = t[y][0];
        at(row + step) = t[y][0] + t[y][1];
        at(row + 2 * step) = t[y][0] - t[y][1];
        at(row + 3 * step) = -t[y][1];
      }
    }
  }

  const Slide &slide_;
  const fb::CorrelationT &shape_;
  const Slide::Item &item_;
  /// From the item's first channel on.
  const Matrix x_, y_;
  const int64_t outputs_, outputStride_;
  /// The elements from the start of `x_` to the end of the image.
  const int64_t readable_ =
      shape_.batch * shape_.sizes[0] * shape_.sizes[1] * shape_.sizes[2] * x_.rowStride -
      item_.group * shape_.channels;
  float *free_;
};

} // namespace dtc::cpu
