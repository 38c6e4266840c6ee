#include "test/cuda-sim/libraries/convolution.h"

#include "test/cuda-sim/libraries/cudnn.h"

#include <random>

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

void Convolution::check() const {
  using dnn::kBad;
  const size_t rank = strides.size() + 2;
  require(x.sizes.size() == rank && w.sizes.size() == rank && padding.size() + 2 == rank &&
              dilations.size() + 2 == rank,
          kBad, "the ranks differ");
  require(std::ranges::min(strides) > 0 && std::ranges::min(dilations) > 0 &&
              std::ranges::min(padding) >= 0,
          kBad, "a stride, a dilation or a padding is too small");
  require(x.element == w.element && x.element == y.element, kBad, "the data types differ");
  require(x.sizes[1] % w.sizes[1] == 0 && w.sizes[0] % (x.sizes[1] / w.sizes[1]) == 0, kBad,
          "the channels form no groups");
  std::vector<int64_t> expected{x.sizes[0], w.sizes[0]};
  for (size_t dim = 0; dim < strides.size(); ++dim) {
    const int64_t room =
        x.sizes[dim + 2] + 2 * padding[dim] - (w.sizes[dim + 2] - 1) * dilations[dim] - 1;
    expected.push_back(room < 0 ? 0 : room / strides[dim] + 1);
  }
  require(y.sizes == expected, kBad, "y is [{}], but should be [{}]", fmt::join(y.sizes, ", "),
          fmt::join(expected, ", "));
}

void Convolution::bind(uint64_t xAddress, uint64_t wAddress, uint64_t yAddress, Range workspace) {
  x.address = xAddress;
  w.address = wAddress;
  y.address = yAddress;
  for (const StridedTensor *tensor : {&x, &w, &y}) {
    require(!tensor->range().overlaps(workspace), dnn::kBad, "the workspace overlaps {}",
            tensor->name);
    require(tensor == &output() || !tensor->range().overlaps(output().range()), dnn::kBad,
            "{} overlaps {}", output().name, tensor->name);
  }
}

int64_t Convolution::workspaceBytes() const {
  constexpr int64_t kAlways = 256, kChannels = 8;
  if (!usesTensorCores)
    return 0;
  int64_t bytes = kAlways;
  for (const StridedTensor *tensor : {&x, &w, &y})
    if (tensor->strides[1] != 1 || tensor->sizes[1] % kChannels != 0)
      bytes += tensor->count() * bytesOf(tensor->element);
  return bytes;
}

void Convolution::run(bool isDeterministic) const {

  auto valuesOf = [&](const StridedTensor &tensor) {
    return &tensor == &output() ? std::vector<double>(tensor.count())
                                : tensor.read(/*roundToTf32=*/usesTensorCores);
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
  std::vector<double> &values = result == Y ? ys : result == X ? xs : ws;
  if (std::minstd_rand noise(std::random_device{}()); !isDeterministic)
    for (double &value : values)
      value *= 1 + 0x1p-14 * static_cast<double>(noise() % 2);
  output().write(values);
}

} // namespace cudasim
