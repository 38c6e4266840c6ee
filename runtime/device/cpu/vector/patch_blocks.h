// A convolution as products with patches of the image. Include it as simd.h says.
#pragma once

#include "runtime/device/cpu/vector/convolution_blocks.h"

namespace dtc::cpu {

template <int Lanes>
class PatchBlocks : ConvolutionBlocks<Lanes> {
public:
  static void convolve(const ImplicitGemm &problem, const ImplicitGemm::Item &item,
                       float *scratch) {
    PatchBlocks blocks(problem, item, scratch);
    problem.shape.partial_sums > 0 ? blocks.findFilters() : blocks.findOutput();
  }

private:
  using B = ConvolutionBlocks<Lanes>;
  using B::at, B::load, B::padded, B::stepOf, B::take;
  using B::B;
  using B::item, B::outputs, B::outputStride, B::shape, B::x, B::y;
  using Range = ImplicitGemm::Range;

  void findOutput() {
    const int64_t rows = item.rows.size();
    const int64_t stride = ImplicitGemm::strideOf(
        std::min(item.depth.size(), ImplicitGemm::kDepthStep) + kWidestLanes);
    const bool isInPlace = B::isOutputPlain() && item.depth.size() <= ImplicitGemm::kDepthStep;
    float *patches = take(rows * stride);
    float *sums = isInPlace ? &y.template at<float>(item.rows.first) : take(rows * outputStride);
    for (Range depth; depth.end < item.depth.end;) {
      depth = stepOf(depth.end, item.depth, ImplicitGemm::kDepthStep);
      gather(item.rows, depth, patches, stride);
      B::applyFilters(0, patches, stride, rows, depth, sums,
                      isInPlace ? y.rowStride : outputStride);
    }
    if (!isInPlace)
      B::store(sums, outputStride, rows, outputs, y.from(item.rows.first));
  }

  void findFilters() {
    const int64_t stride = ImplicitGemm::strideOf(item.depth.size() + kWidestLanes);
    float *patches = take(ImplicitGemm::kRowStep * stride);
    float *copy = take(ImplicitGemm::kRowStep * outputStride);
    const bool isInPlace = B::isOutputPlain() && y.rowStride <= shape.panel;
    for (Range rows = {0, item.rows.first}; rows.end < item.rows.end;) {
      rows = stepOf(rows.end, item.rows, ImplicitGemm::kRowStep);
      gather(rows, item.depth, patches, stride);
      if (!isInPlace)
        load(y.from(rows.first), rows.size(), outputs, copy, outputStride);
      B::addToFilters(0, patches, stride, rows,
                      isInPlace ? &y.template at<float>(rows.first) : copy,
                      isInPlace ? y.rowStride : outputStride);
    }
  }

  /// Goes by runs, which are contiguous in the image: a tap's channels, or those of a whole row of
  /// taps. A run may spill a vector into the next, which is written after it.
  void gather(Range rows, Range depth, float *patches, int64_t stride) const {
    const auto &size = shape.input_sizes, &positions = shape.output_sizes,
               &taps = shape.filter_sizes;
    const int64_t joined = shape.groups == 1 && shape.dilations[2] == 1 ? taps[2] : 1;
    const int64_t length = joined * shape.input_channels;
    for (int64_t row = rows.first; row < rows.end;) {
      const int64_t line = row / positions[2], plane = line / positions[1];
      const int64_t image = plane / positions[0], column = row % positions[2];
      const Range columns = {column, std::min(positions[2], column + rows.end - row)};
      for (int64_t run = depth.first / length; run * length < depth.end; ++run) {
        const Range part = {std::max(depth.first - run * length, int64_t{0}),
                            std::min(depth.end - run * length, length)};
        const int64_t tap = run * joined, tapRow = tap / taps[2];
        const int64_t z = placeOf(0, plane - image * positions[0], tapRow / taps[1]);
        const int64_t y = placeOf(1, line - plane * positions[1], tapRow % taps[1]);
        const bool isInside = z >= 0 && z < size[0] && y >= 0 && y < size[1];
        gatherRun(isInside ? ((image * size[0] + z) * size[1] + y) * size[2] : -1, columns,
                  tap % taps[2], part,
                  patches + (row - rows.first) * stride + run * length + part.first - depth.first,
                  stride);
      }
      row += columns.size();
    }
  }

  /// A part of one run, for positions along the line of the image that starts at pixel `line`. That
  /// is -1 outside the image.
  __attribute__((no_builtin)) void gatherRun(int64_t line, Range columns, int64_t tap, Range part,
                                             float *target, int64_t stride) const {
    const int64_t channels = shape.input_channels, width = shape.input_sizes[2],
                  step = shape.strides[2];
    const int64_t pitch = x.rowStride, whole = padded(part.size());
    // Reading a whole last vector is safe short of the image's end.
    const bool isPlain = line >= 0 && x.dtype == DType::F32 &&
                         (line + width) * pitch + Lanes <= pixels_ * pitch - item.group * channels;
    const auto *source = reinterpret_cast<const float *>(x.data);
    for (int64_t left = columns.size(), place = placeOf(2, columns.first, tap); left > 0;
         --left, place += step, target += stride) {
      const int64_t start = (line + place) * pitch;
      if (isPlain && place >= 0 && part.end <= (width - place) * channels) {
        for (int64_t i = 0; i < whole; i += Lanes)
          at(target + i) = at(source + start + part.first + i);
        continue;
      }
      const int64_t from = std::clamp(-place * channels, part.first, part.end);
      const int64_t to = line >= 0 ? std::clamp((width - place) * channels, from, part.end) : from;
      for (int64_t i = part.first; i < from; i += Lanes)
        at(target + i - part.first) = 0;
      if (isPlain)
        for (int64_t i = from; i < to; i += Lanes)
          at(target + i - part.first) = at(source + start + i);
      else if (to > from)
        load(x.from(0, start + from), 1, to - from, target + from - part.first, 0);
      for (int64_t i = to; i < part.end; i += Lanes)
        at(target + i - part.first) = 0;
    }
  }

  int64_t placeOf(size_t dim, int64_t position, int64_t tap) const {
    return position * shape.strides[dim] + tap * shape.dilations[dim] - shape.padding[dim];
  }

  const int64_t pixels_ =
      shape.batch * shape.input_sizes[0] * shape.input_sizes[1] * shape.input_sizes[2];
};

} // namespace dtc::cpu
