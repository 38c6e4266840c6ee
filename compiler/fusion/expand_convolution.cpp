// A convolution is a product of its weight with a window over its input. Within this file, images
// are [batch, groups, channels, positions...], and filters are [groups, outputs..., channels,
// taps...].
#include "compiler/fusion/expansions.h"
#include "compiler/fusion/libraries/convolution/sliding.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

constexpr int64_t kFirstPosition = 3;

/// Pads the ends of all dimensions, or cuts them.
Tensor resize(Tensor x, DimsRef shape) {
  if (x.shape() == shape)
    return x;
  Dims starts(x.rank(), 0), steps(x.rank(), 1);
  return product(shape) > product(x.shape()) ? pad(x, starts, steps, shape)
                                             : slice(x, starts, steps, shape);
}

/// [batch, groups, outputs..., positions...]
Tensor slide(Tensor filters, Tensor image, const Sliding &sliding, Type type) {
  Tensor patches = patchesOf(image, kFirstPosition, sliding);
  int64_t summed = 1 + std::ssize(sliding.taps), outputsEnd = filters.rank() - summed;
  Dims ofPatches = range(2, 2 + summed);
  // With one output for each group there is no matrix product, and no need to reorder the result.
  if (product(filters.shape().slice(1, outputsEnd - 1)) == 1) {
    filters = broadcastTo(filters, join({{image.shape()[0]}, filters.shape()}));
    return summedAs(type, dot(filters, patches, {0, 1}, {0, 1},
                              range(outputsEnd + 1, filters.rank()), ofPatches));
  }
  Tensor sums =
      summedAs(type, dot(filters, patches, {0}, {1}, range(outputsEnd, filters.rank()), ofPatches));
  return transpose(sums,
                   join({{outputsEnd}, range(0, outputsEnd), range(outputsEnd + 1, sums.rank())}));
}

/// Input positions that are alike modulo the stride meet the same taps. Each such phase is a
/// convolution of the output with stride 1; they are computed together, and then interleaved.
Tensor findInput(Tensor filters, Tensor output, DimsRef sizes, const Sliding &forward, Type type) {
  auto rank = std::ssize(sizes);
  Sliding back{.strides = Dims(rank, 1)};
  Dims starts(kFirstPosition, 0), steps(kFirstPosition, 1), covered;
  Dims spread(filters.shape().take_front(kFirstPosition)), byPhase = spread;
  for (auto [size, taps, stride, dilation, padding] :
       llvm::zip_equal(sizes, forward.taps, forward.strides, forward.dilations, forward.padding)) {
    // The taps are shifted so that the padding is a whole number of strides.
    starts.push_back(llvm::mod(-padding, stride));
    steps.push_back(stride > 1 ? dilation : 1);
    back.dilations.push_back(stride > 1 ? 1 : dilation);
    back.taps.push_back((starts.back() + (taps - 1) * steps.back()) / stride + 1);
    back.padding.push_back((back.taps.back() - 1) * back.dilations.back() -
                           (padding + starts.back()) / stride);
    back.positions.push_back(llvm::divideCeilSigned(size, stride));
    covered.push_back(back.positions.back() * stride);
    // A filter shorter than the stride leaves some phases at zero.
    int64_t phases = std::min(stride, starts.back() + (taps - 1) * steps.back() + 1);
    spread.push_back(back.taps.back() * phases);
    byPhase.append({back.taps.back(), phases});
  }

  filters = reshape(pad(filters, starts, steps, spread), byPhase);
  Dims taps, phases, interleaved = {0, 1, 2};
  for (int64_t i = 0; i < rank; ++i) {
    filters = flip(filters, taps.emplace_back(kFirstPosition + 2 * i));
    phases.push_back(taps.back() + 1);
    interleaved.append({kFirstPosition + rank + i, kFirstPosition + i});
  }
  Tensor input = slide(transpose(filters, join({{0, 2}, phases, {1}, taps})), output, back, type);
  DimsRef leading = input.shape().take_front(kFirstPosition);
  input = resize(input, join({leading, forward.strides, back.positions}));
  input = reshape(transpose(input, interleaved), join({leading, covered}));
  return resize(input, join({leading, sizes}));
}

} // namespace

Tensor expand(ConvolveOp op, Builder &b) {
  auto sizesOf = [&](ConvolutionTensor which) {
    return Dims(shapeOf(op.getTensor(which)).drop_front(2));
  };
  auto inGroups = [&](ConvolutionTensor which) {
    Tensor tensor(b, op.getTensor(which));
    Dims shape(tensor.shape());
    int64_t dim = which == ConvolutionTensor::Weight ? 0 : 1;
    shape[dim] /= op.getGroups();
    shape.insert(shape.begin() + dim, op.getGroups());
    return reshape(tensor, shape);
  };
  Sliding sliding{sizesOf(ConvolutionTensor::Output), sizesOf(ConvolutionTensor::Weight),
                  Dims(op.getStrides()), Dims(op.getDilations()), Dims(op.getPadding())};
  Type type = op.getType().getElementType();
  Tensor result;
  if (op.getComputed() == ConvolutionTensor::Output) {
    Tensor filters = inGroups(ConvolutionTensor::Weight);
    result = slide(filters, inGroups(ConvolutionTensor::Input), sliding, type);
  } else if (op.getComputed() == ConvolutionTensor::Input) {
    Tensor filters = inGroups(ConvolutionTensor::Weight);
    result = findInput(filters, inGroups(ConvolutionTensor::Output),
                       sizesOf(ConvolutionTensor::Input), sliding, type);
  } else {
    Tensor output = inGroups(ConvolutionTensor::Output);
    Tensor patches = patchesOf(inGroups(ConvolutionTensor::Input), kFirstPosition, sliding);
    result = summedAs(type, dot(output, patches, {1}, {1},
                                join({{0}, range(kFirstPosition, output.rank())}),
                                join({{0}, range(output.rank(), patches.rank())})));
  }
  return reshape(result, shapeOf(op));
}

} // namespace dtc::fusion
