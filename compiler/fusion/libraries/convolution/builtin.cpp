// Lowers a convolution and its two gradients to the runtime's own kernels. Those compute only an
// output or the gradient of a weight, so the input's gradient is expressed by forward convolutions.
#include "compiler/fusion/libraries/convolution/lowerings.h"
#include "compiler/fusion/libraries/convolution/sliding.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;
using enum ConvolutionTensor;

/// The input's gradient takes a kernel for each phase of the strides.
constexpr int64_t kMostPhases = 16;

bool suits(ConvolveOp op) {
  return !op.getType().getElementType().isF64() &&
         std::ssize(op.getStrides()) <= kernel::ConvolutionOp::kMostSpatialDims &&
         (op.getComputed() != Input || product(op.getStrides()) <= kMostPhases);
}

class Lowering {
public:
  Lowering(ConvolveOp op, ChannelsLast &layouts, KernelTable &table)
      : op(op), layouts(layouts), table(table), b(originOf(op), op),
        rank(std::ssize(op.getStrides())), type(op.getType().getElementType()),
        sliding{sizesOf(Output), sizesOf(Weight), Dims(op.getStrides()), Dims(op.getDilations()),
                Dims(op.getPadding())} {}

  void run() {
    // A weight is [groups, outputs, channels, taps...].
    Dims taps = range(3, rank + 3);
    if (op.getComputed() == Output) {
      Tensor filters = transpose(weight(), join({{0}, taps, {2, 1}}));
      return layouts.replace(op, convolveChannelsLast(image(Input), filters, sliding, type, table),
                             1);
    }
    if (op.getComputed() == Input)
      return layouts.replace(op, findInput(transpose(weight(), join({{0}, taps, {1, 2}}))), 1);
    Tensor filters = filterGradient(image(Input), image(Output), op.getGroups(), sliding, table);
    filters = transpose(filters, join({{0, rank + 2, rank + 1}, range(1, rank + 1)}));
    op.replaceAllUsesWith(convert(reshape(filters, shapeOf(op)), type).value());
    op.erase();
  }

private:
  Dims sizesOf(ConvolutionTensor which) { return Dims(shapeOf(op.getTensor(which)).drop_front(2)); }
  Tensor image(ConvolutionTensor which) { return layouts.of({b, op.getTensor(which)}, 1); }
  Tensor weight() {
    Tensor all(b, op.getTensor(Weight));
    return reshape(
        all, join({{op.getGroups(), all.shape()[0] / op.getGroups()}, all.shape().drop_front()}));
  }

  /// Input positions that are alike modulo the stride meet the same taps, in reverse, as if in a
  /// convolution of the output with stride 1.
  Tensor findInput(Tensor filters) {
    Dims sizes = sizesOf(Input);
    Dims shape = join({{shapeOf(op)[0]}, sizes, {shapeOf(op)[1]}});
    Tensor output = image(Output), input;
    forEachIndex(sliding.strides, [&](DimsRef phase) {
      Sliding back{.strides = Dims(rank, 1)};
      Dims lastTaps, tapSteps;
      for (auto [first, size, taps, stride, dilation, padding] : llvm::zip_equal(
               phase, sizes, sliding.taps, sliding.strides, sliding.dilations, sliding.padding)) {
        int64_t last = taps - 1, common = std::gcd(stride, dilation);
        while (last >= 0 && (last * dilation - padding - first) % stride != 0)
          --last;
        if (last < 0 || first >= size)
          return;
        lastTaps.push_back(last);
        tapSteps.push_back(-stride / common);
        back.positions.push_back(llvm::divideCeilSigned(size - first, stride));
        back.taps.push_back(last / (stride / common) + 1);
        back.dilations.push_back(dilation / common);
        back.padding.push_back((last * dilation - padding - first) / stride);
      }
      Tensor met = slice(filters, join({{0}, lastTaps, {0, 0}}), join({{1}, tapSteps, {1, 1}}),
                         join({{op.getGroups()}, back.taps, filters.shape().take_back(2)}));
      Tensor part = convolveChannelsLast(output, met, back, type, table);
      if (part.shape() != DimsRef(shape))
        part = pad(part, join({{0}, phase, {0}}), join({{1}, sliding.strides, {1}}), shape);
      input = input.value() ? input + part : part;
    });
    return input.value() ? input : broadcastTo(constant(b, 0.0, type), shape);
  }

  ConvolveOp op;
  ChannelsLast &layouts;
  KernelTable &table;
  Builder b;
  int64_t rank;
  Type type;
  Sliding sliding;
};

} // namespace

bool formBuiltinConvolution(ConvolveOp op, ChannelsLast &layouts, KernelTable &table) {
  if (!suits(op))
    return false;
  Lowering(op, layouts, table).run();
  return true;
}

} // namespace dtc::fusion
