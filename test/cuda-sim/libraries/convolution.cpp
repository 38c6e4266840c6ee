#include "test/cuda-sim/libraries/convolution.h"

namespace cudasim {
namespace {

/// A position in one channel of each tensor: y gets x times w there.
struct Tap {
  int64_t x, w, y;
};

/// All the products between one channel of x and one of y, leaving out the padding.
std::vector<Tap> tapsOf(const Convolution &c) {
  std::vector<Tap> taps{{0, 0, 0}};
  for (size_t dim = 0; dim < c.strides.size(); ++dim) {
    int64_t xSize = c.x.sizes[dim + 2], wSize = c.w.sizes[dim + 2], ySize = c.y.sizes[dim + 2];
    for (const Tap &outer : std::exchange(taps, {}))
      for (int64_t y = 0; y < ySize; ++y)
        for (int64_t w = 0; w < wSize; ++w)
          if (int64_t x = y * c.strides[dim] + w * c.dilations[dim] - c.padding[dim];
              x >= 0 && x < xSize)
            taps.push_back({outer.x * xSize + x, outer.w * wSize + w, outer.y * ySize + y});
  }
  return taps;
}

} // namespace

std::vector<double> Convolution::compute(bool roundToTf32) const {
  auto valuesOf = [&](const StridedTensor &tensor) {
    return &tensor == &output() ? std::vector<double>(tensor.count()) : tensor.read(roundToTf32);
  };
  auto channel = [](std::vector<double> &values, const StridedTensor &tensor, int64_t i,
                    int64_t j) {
    return &values[(i * tensor.sizes[1] + j) *
                   (values.size() / (tensor.sizes[0] * tensor.sizes[1]))];
  };
  std::vector<double> xs = valuesOf(x), ws = valuesOf(w), ys = valuesOf(y);
  std::vector<Tap> taps = tapsOf(*this);
  int64_t groupInputs = w.sizes[1], groupOutputs = w.sizes[0] / (x.sizes[1] / groupInputs);
  for (int64_t row = 0; row < x.sizes[0]; ++row)
    for (int64_t out = 0; out < w.sizes[0]; ++out)
      for (int64_t in = 0; in < groupInputs; ++in) {
        double *xc = channel(xs, x, row, out / groupOutputs * groupInputs + in);
        double *wc = channel(ws, w, out, in), *yc = channel(ys, y, row, out);
        for (const Tap &tap : taps) {
          if (result == Y)
            yc[tap.y] += xc[tap.x] * wc[tap.w];
          else if (result == X)
            xc[tap.x] += yc[tap.y] * wc[tap.w];
          else
            wc[tap.w] += xc[tap.x] * yc[tap.y];
        }
      }
  return std::move(result == Y ? ys : result == X ? xs : ws);
}

} // namespace cudasim
