// A convolution as products with Winograd's transforms of tiles of the image: one product for each
// element of a transform, which makes a plane. Include it as simd.h says.
#pragma once

#include "formats/plan/winograd.h"
#include "runtime/device/cpu/vector/convolution_blocks.h"

namespace dtc::cpu {

/// The transforms along one dimension, for the points of formats/plan/winograd.h.
template <typename Floats, int Tile>
struct WinogradLine {
  static constexpr int kSide = Tile + 2;
  static constexpr float kNear = Tile == 2 ? 1 : winograd::kNear, kFar = winograd::kFar;
  static constexpr float kNear2 = kNear * kNear, kFar2 = kFar * kFar;

  struct Input {
    static constexpr int kFrom = kSide, kTo = kSide;
    [[gnu::always_inline]] static void apply(const Floats *d, Floats *t) {
      if constexpr (Tile == 2) {
        t[0] = d[2] - d[0];
        t[1] = d[2] + d[1];
        t[2] = d[2] - d[1];
        t[3] = d[3] - d[1];
      } else {
        const Floats nearEven = d[4] - kFar2 * d[2], nearOdd = d[3] - kFar2 * d[1];
        const Floats farEven = d[4] - kNear2 * d[2], farOdd = d[3] - kNear2 * d[1];
        t[0] = kNear2 * kFar2 * d[0] + (d[4] - (kNear2 + kFar2) * d[2]);
        t[1] = nearEven + kNear * nearOdd;
        t[2] = nearEven - kNear * nearOdd;
        t[3] = farEven + kFar * farOdd;
        t[4] = farEven - kFar * farOdd;
        t[5] = kNear2 * kFar2 * d[1] + (d[5] - (kNear2 + kFar2) * d[3]);
      }
    }
  };

  struct Output {
    static constexpr int kFrom = kSide, kTo = Tile;
    [[gnu::always_inline]] static void apply(const Floats *m, Floats *y) {
      const Floats nearEven = m[1] + m[2], nearOdd = m[1] - m[2];
      if constexpr (Tile == 2) {
        y[0] = m[0] + nearEven;
        y[1] = nearOdd + m[3];
      } else {
        const Floats farEven = m[3] + m[4], farOdd = m[3] - m[4];
        y[0] = m[0] + nearEven + farEven;
        y[1] = kNear * nearOdd + kFar * farOdd;
        y[2] = kNear2 * nearEven + kFar2 * farEven;
        y[3] = kNear * kNear2 * nearOdd + (kFar * kFar2 * farOdd + m[5]);
      }
    }
  };

  /// The adjoint of Output.
  struct Gradient {
    static constexpr int kFrom = Tile, kTo = kSide;
    [[gnu::always_inline]] static void apply(const Floats *g, Floats *t) {
      t[0] = g[0];
      t[kSide - 1] = g[Tile - 1];
      if constexpr (Tile == 2) {
        t[1] = g[0] + g[1];
        t[2] = g[0] - g[1];
      } else {
        const Floats nearEven = g[0] + kNear2 * g[2], nearOdd = g[1] + kNear2 * g[3];
        const Floats farEven = g[0] + kFar2 * g[2], farOdd = g[1] + kFar2 * g[3];
        t[1] = nearEven + kNear * nearOdd;
        t[2] = nearEven - kNear * nearOdd;
        t[3] = farEven + kFar * farOdd;
        t[4] = farEven - kFar * farOdd;
      }
    }
  };
};

template <int Lanes, int Tile>
class WinogradBlocks : ConvolutionBlocks<Lanes> {
public:
  static void convolve(const ImplicitGemm &problem, const ImplicitGemm::Item &item,
                       float *scratch) {
    WinogradBlocks blocks(problem, item, scratch);
    problem.shape.partial_sums > 0 ? blocks.findFilters() : blocks.findOutput();
  }

private:
  using B = ConvolutionBlocks<Lanes>;
  using B::at, B::padded, B::stepOf, B::take;
  using B::B;
  using B::item, B::outputs, B::outputStride, B::shape, B::problem, B::x, B::y;
  using Floats = typename B::template Vector<float>;
  using Line = WinogradLine<Floats, Tile>;
  using Range = ImplicitGemm::Range;
  static constexpr int kSide = Tile + 2, kPlanes = kSide * kSide;

  /// The rows of vectors that one element of a square has, with a row for each tile.
  struct Planes {
    float *at(int64_t plane, int64_t row = 0) const { return data + plane * step + row * stride; }
    /// As a square.
    struct OfTile {
      float *operator[](int64_t plane) const { return data + plane * step; }
      float *data;
      int64_t step;
    };
    OfTile ofTile(int64_t row) const { return {at(0, row), step}; }

    float *data;
    int64_t stride, step;
  };

  /// An odd number of rows keeps the planes in different sets of the cache.
  Planes takePlanes(int64_t rows, int64_t stride) {
    return {take(kPlanes * (rows | 1) * stride), stride, (rows | 1) * stride};
  }

  void findOutput() {
    const int64_t tiles = item.rows.size();
    const Planes inputs = takePlanes(tiles, ImplicitGemm::strideOf(item.depth.size()));
    const Planes sums = takePlanes(tiles, outputStride);
    takeSpare(inputs.stride);
    for (int64_t tile = 0; tile < tiles; ++tile)
      transformInput(item.rows.first + tile, inputs.ofTile(tile));
    for (int64_t plane = 0; plane < kPlanes; ++plane)
      B::applyFilters(plane, inputs.at(plane), inputs.stride, tiles, item.depth, sums.at(plane),
                      outputStride);
    for (int64_t tile = 0; tile < tiles; ++tile)
      restoreOutput(item.rows.first + tile, sums.ofTile(tile));
  }

  void findFilters() {
    const Planes inputs = takePlanes(problem.tileStep(), ImplicitGemm::strideOf(item.depth.size()));
    const Planes gradients = takePlanes(problem.tileStep(), outputStride);
    takeSpare(inputs.stride);
    for (Range tiles = {0, item.rows.first}; tiles.end < item.rows.end;) {
      tiles = stepOf(tiles.end, item.rows, problem.tileStep());
      for (int64_t tile = 0; tile < tiles.size(); ++tile) {
        transformInput(tiles.first + tile, inputs.ofTile(tile));
        transform<typename Line::Gradient>(
            read(y, outputs, squareOf<Tile>(tiles.first + tile, shape.output_sizes, 0, 0)),
            gradients.ofTile(tile), outputs);
      }
      for (int64_t plane = 0; plane < kPlanes; ++plane)
        B::addToFilters(plane, inputs.at(plane), inputs.stride, tiles, gradients.at(plane),
                        outputStride);
    }
  }

  void takeSpare(int64_t inputStride) {
    const int64_t widest = std::max(inputStride, outputStride);
    spare_ = take(kPlanes * widest);
    zeros_ = take(widest);
    std::fill_n(zeros_, widest, 0.0F);
  }

  /// Down the columns of a square, and then along its rows, for each vector of channels.
  template <typename Way>
  static void transform(const auto &sources, const auto &targets, int64_t channels) {
    for (int64_t c = 0; c < channels; c += Lanes) {
      Floats half[Way::kTo][Way::kFrom], from[Way::kFrom], to[Way::kTo];
#pragma unroll
      for (int column = 0; column < Way::kFrom; ++column) {
#pragma unroll
        for (int row = 0; row < Way::kFrom; ++row)
          from[row] = at(sources[row * Way::kFrom + column] + c);
        Way::apply(from, to);
#pragma unroll
        for (int row = 0; row < Way::kTo; ++row)
          half[row][column] = to[row];
      }
#pragma unroll
      for (int row = 0; row < Way::kTo; ++row) {
        Way::apply(half[row], to);
#pragma unroll
        for (int column = 0; column < Way::kTo; ++column)
          at(targets[row * Way::kTo + column] + c) = to[column];
      }
    }
  }

  /// The rows of an image at a square of positions, or -1 outside it.
  template <int Side>
  std::array<int64_t, size_t{Side} * Side> squareOf(int64_t tile, const std::vector<int64_t> &sizes,
                                                    int64_t up, int64_t left) const {
    const int64_t line = tile / across_, image = line / down_, height = sizes[1], width = sizes[2];
    const int64_t top = (line - image * down_) * Tile - up;
    const int64_t first = (tile - line * across_) * Tile - left;
    std::array<int64_t, size_t{Side} * Side> rows;
    for (int64_t row = top, i = 0; row < top + Side; ++row)
      for (int64_t column = first; column < first + Side; ++column, ++i) {
        const bool isInside = row >= 0 && row < height && column >= 0 && column < width;
        rows[i] = isInside ? (image * height + row) * width + column : -1;
      }
    return rows;
  }

  /// Each row as whole vectors of f32: where it lies if it is that already, or else a copy.
  template <size_t Count>
  std::array<const float *, Count> read(const Matrix &image, int64_t columns,
                                        const std::array<int64_t, Count> &rows) const {
    std::array<const float *, Count> pointers;
    const bool isPlain = image.dtype == DType::F32 && columns % Lanes == 0;
    for (size_t i = 0; i < Count; ++i) {
      float *copy = spare_ + i * padded(columns);
      pointers[i] = rows[i] < 0 ? zeros_ : isPlain ? &image.at<float>(rows[i]) : copy;
      if (rows[i] >= 0 && !isPlain)
        B::load(image.from(rows[i]), 1, columns, copy, 0);
    }
    return pointers;
  }

  void transformInput(int64_t tile, typename Planes::OfTile target) const {
    const int64_t channels = item.depth.size();
    transform<typename Line::Input>(
        read(x.from(0, item.depth.first), channels,
             squareOf<kSide>(tile, shape.input_sizes, shape.padding[1], shape.padding[2])),
        target, channels);
  }

  void restoreOutput(int64_t tile, typename Planes::OfTile sums) const {
    const std::array rows = squareOf<Tile>(tile, shape.output_sizes, 0, 0);
    const bool isInPlace = B::isOutputPlain();
    std::array<float *, rows.size()> targets;
    for (size_t i = 0; i < rows.size(); ++i)
      targets[i] =
          isInPlace && rows[i] >= 0 ? &y.template at<float>(rows[i]) : spare_ + i * outputStride;
    transform<typename Line::Output>(sums, targets, outputs);
    for (size_t i = 0; i < rows.size() && !isInPlace; ++i)
      if (rows[i] >= 0)
        B::store(targets[i], 0, 1, outputs, y.from(rows[i]));
  }

  const int64_t down_ = divideUp(shape.output_sizes[1], Tile),
                across_ = divideUp(shape.output_sizes[2], Tile);
  float *spare_ = nullptr, *zeros_ = nullptr;
};

} // namespace dtc::cpu
