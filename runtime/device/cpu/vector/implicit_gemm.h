// One invocation of a convolution, seen as the product of a matrix of patches with the filters, and
// the work items that it is cut into. The matrix of patches is never stored whole.
#pragma once

#include "formats/plan/plan_generated.h"
#include "runtime/device/cpu/vector/matrix.h"

#include <array>

namespace dtc::cpu {

struct ImplicitGemm {
  struct Range {
    int64_t size() const { return end - first; }
    int64_t first = 0, end = 0;
  };

  /// A box of the product of the patches and the filters, within one group.
  struct Item {
    int64_t group, part;
    /// Positions over the whole batch, or with Winograd's method square tiles of them.
    Range rows;
    /// Taps times channels, or with Winograd's method channels.
    Range depth;
    /// Starts at a panel.
    Range outputs;
  };

  /// How much of the depth is gathered at a time, and how many rows for the gradient.
  static constexpr int64_t kDepthStep = 384, kRowStep = 96;

  /// Of a tile with so many columns. Rows a power of two apart would share a few sets of the cache.
  static int64_t strideOf(int64_t columns) {
    return (divideUp(columns, kWidestLanes) | 1) * kWidestLanes;
  }

  int64_t rows() const {
    const std::vector<int64_t> &n = shape.output_sizes;
    const int64_t side = std::max<int64_t>(shape.winograd, 1);
    return shape.batch * n[0] * divideUp(n[1], side) * divideUp(n[2], side);
  }
  int64_t depth() const {
    return shape.input_channels *
           (shape.winograd ? 1
                           : shape.filter_sizes[0] * shape.filter_sizes[1] * shape.filter_sizes[2]);
  }
  int64_t planes() const {
    return shape.winograd ? (shape.winograd + 2) * (shape.winograd + 2) : 1;
  }
  /// How many tiles are transformed at a time for the gradient.
  int64_t tileStep() const { return shape.winograd == 2 ? 48 : 32; }

  /// The floats that an item takes whose ranges are at most this long.
  int64_t scratchFloats(int64_t rows, int64_t depth, int64_t outputs) const {
    if (shape.winograd)
      return planes() * ((shape.partial_sums > 0 ? tileStep() : rows) + 3) *
             (strideOf(depth) + strideOf(outputs));
    return (shape.partial_sums > 0 ? kRowStep : rows) *
           (strideOf(std::min(depth, kDepthStep) + kWidestLanes) + strideOf(outputs));
  }

  /// The filters' row `depth` in the panel that starts at `output`.
  float *filtersAt(const Item &item, int64_t plane, int64_t output, int64_t row) const {
    const int64_t matrix = (item.part * planes() + plane) * shape.groups + item.group;
    const int64_t panel =
        matrix * divideUp(shape.output_channels, shape.panel) + output / shape.panel;
    return filters + (panel * depth() + row) * shape.panel;
  }

  const fb::BlockedConvolutionT &shape;
  /// With a row for each position.
  Matrix x, y;
  float *filters = nullptr;
};

} // namespace dtc::cpu
