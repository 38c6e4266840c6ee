// What the methods of a convolution share: products of the filters with tiles that were gathered
// into the second-level cache. Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/implicit_gemm.h"
#include "runtime/device/cpu/vector/simd.h"

namespace dtc::cpu {

template <int Lanes>
struct ConvolutionBlocks : Simd<Lanes> {
  using S = Simd<Lanes>;
  using Range = ImplicitGemm::Range;

  ConvolutionBlocks(const ImplicitGemm &problem, const ImplicitGemm::Item &item, float *scratch)
      : problem(problem), shape(problem.shape), item(item),
        x(problem.x.from(0, item.group * shape.input_channels)),
        y(problem.y.from(0, item.group * shape.output_channels + item.outputs.first)),
        outputs(item.outputs.size()), outputStride(ImplicitGemm::strideOf(outputs)), free(scratch) {
  }

  float *take(int64_t floats) { return std::exchange(free, free + floats); }

  /// The next of the even steps of at most `most` that cover the range from `first` on.
  static Range stepOf(int64_t first, Range all, int64_t most) {
    return {first, first + divideUp(all.end - first, divideUp(all.end - first, most))};
  }

  /// Whether the rows of `y` are whole vectors of f32, which need no copy.
  bool isOutputPlain() const { return y.dtype == DType::F32 && outputs % Lanes == 0; }

  /// `sums` (+)= `tile` times these rows of the filters.
  void applyFilters(int64_t plane, const float *tile, int64_t stride, int64_t rows, Range depth,
                    float *sums, int64_t sumStride) const {
    for (int64_t done = 0; done < outputs; done += shape.panel)
      S::multiply({rows, std::min(shape.panel, outputs - done), depth.size(), tile, stride, 1,
                   problem.filtersAt(item, plane, item.outputs.first + done, depth.first),
                   shape.panel, sums + done, sumStride, /*accumulates=*/depth.first > 0});
  }

  /// The filters (+)= the transpose of `tile` times `gradients`.
  void addToFilters(int64_t plane, const float *tile, int64_t stride, Range rows,
                    const float *gradients, int64_t gradientStride) const {
    const bool isFirst = rows.first == item.rows.first;
    for (int64_t done = 0; done < outputs; done += shape.panel) {
      float *filters = problem.filtersAt(item, plane, item.outputs.first + done, item.depth.first);
      if (isFirst && outputs - done < shape.panel)
        std::fill_n(filters, item.depth.size() * shape.panel, 0.0F);
      S::multiply({item.depth.size(), std::min(shape.panel, outputs - done), rows.size(), tile, 1,
                   stride, gradients + done, gradientStride, filters, shape.panel,
                   /*accumulates=*/!isFirst});
    }
  }

  const ImplicitGemm &problem;
  const fb::BlockedConvolutionT &shape;
  const ImplicitGemm::Item &item;
  /// From the item's first channel on.
  const Matrix x, y;
  const int64_t outputs, outputStride;
  float *free;
};

} // namespace dtc::cpu
