// What the methods of a correlation share: products of the filters with tiles that were gathered
// into the second-level cache. Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/simd.h"
#include "runtime/device/cpu/vector/slide.h"

namespace dtc::cpu {

template <int Lanes>
struct CorrelationBlocks : Simd<Lanes> {
  using S = Simd<Lanes>;
  using Range = Slide::Range;

  CorrelationBlocks(const Slide &slide, const Slide::Item &item, float *scratch)
      : slide(slide), shape(slide.shape), item(item),
        x(slide.x.from(0, item.group * shape.channels)),
        y(slide.y.from(0, item.group * shape.outputs + item.outputs.first)),
        outputs(item.outputs.size()), outputStride(Slide::strideOf(outputs)), free(scratch) {}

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
                   slide.filtersAt(item, plane, item.outputs.first + done, depth.first),
                   shape.panel, sums + done, sumStride, /*accumulates=*/depth.first > 0});
  }

  /// The filters (+)= the transpose of `tile` times `gradients`.
  void addToFilters(int64_t plane, const float *tile, int64_t stride, Range rows,
                    const float *gradients, int64_t gradientStride) const {
    const bool isFirst = rows.first == item.rows.first;
    for (int64_t done = 0; done < outputs; done += shape.panel) {
      float *filters = slide.filtersAt(item, plane, item.outputs.first + done, item.depth.first);
      if (isFirst && outputs - done < shape.panel)
        std::fill_n(filters, item.depth.size() * shape.panel, 0.0F);
      S::multiply({item.depth.size(), std::min(shape.panel, outputs - done), rows.size(), tile, 1,
                   stride, gradients + done, gradientStride, filters, shape.panel,
                   /*accumulates=*/!isFirst});
    }
  }

  const Slide &slide;
  const fb::CorrelationT &shape;
  const Slide::Item &item;
  /// From the item's first channel on.
  const Matrix x, y;
  const int64_t outputs, outputStride;
  float *free;
};

} // namespace dtc::cpu
