// A convolution is a product of its weight with a window over its input. Within this file, images
// are [batch, groups, channels, positions...], and filters are [groups, outputs..., channels,
// taps...].
#include "compiler/fusion/expansions.h"
#include "dialects/kernel/kernel.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

constexpr int64_t kFirstPosition = 3;

/// Position t and tap k of a dimension meet the image at t * stride + k * dilation - padding.
struct Sliding {
  Dims positions, taps, strides, dilations, padding;
  /// The result's element type, which may be wider than the operands'.
  Type sums;
};

Tensor summedAs(Type type, Tensor product) {
  product.value().setType(product.type().clone(type));
  return product;
}

/// Pads the ends of all dimensions, or cuts them.
Tensor resize(Tensor x, DimsRef shape) {
  if (x.shape() == shape)
    return x;
  Dims starts(x.rank(), 0), steps(x.rank(), 1);
  return product(shape) > product(x.shape()) ? pad(x, starts, steps, shape)
                                             : slice(x, starts, steps, shape);
}

/// [batch, groups, channels, taps..., positions...]
Tensor patchesOf(Tensor image, const Sliding &sliding) {
  Builder &b = image.builder();
  Dims ones(image.rank(), 1), starts(image.rank(), 0), skipped = starts;
  Dims padded(image.shape()), reached = padded;
  for (auto [i, padding] : llvm::enumerate(sliding.padding)) {
    size_t dim = kFirstPosition + i;
    (padding > 0 ? starts : skipped)[dim] = std::abs(padding);
    reached[dim] = (sliding.positions[i] - 1) * sliding.strides[i] +
                   (sliding.taps[i] - 1) * sliding.dilations[i] + 1;
    padded[dim] = std::max(starts[dim] + padded[dim], skipped[dim] + reached[dim]);
  }
  // Neither the image nor its border is to be computed again for every tap.
  image = settle(image);
  if (DimsRef(padded) != image.shape())
    image = settle(pad(image, starts, ones, padded));
  image = slice(image, skipped, ones, reached);
  Dims spatial = range(kFirstPosition, image.rank());
  Dims shape = join({image.shape().take_front(kFirstPosition), sliding.taps, sliding.positions});
  return image.wrap(kernel::WindowOp::create(
      b, image.type().clone(shape), image, join({{0, 1, 2}, spatial, spatial}),
      join({{1, 1, 1}, sliding.dilations, sliding.strides})));
}

/// [batch, groups, outputs..., positions...]
Tensor slide(Tensor filters, Tensor image, const Sliding &sliding) {
  Tensor patches = patchesOf(image, sliding);
  int64_t summed = 1 + std::ssize(sliding.taps), outputsEnd = filters.rank() - summed;
  Dims ofPatches = range(2, 2 + summed);
  // With one output for each group there is no matrix product, and no need to reorder the result.
  if (product(filters.shape().slice(1, outputsEnd - 1)) == 1) {
    filters = broadcastTo(filters, join({{image.shape()[0]}, filters.shape()}));
    return summedAs(sliding.sums, dot(filters, patches, {0, 1}, {0, 1},
                                      range(outputsEnd + 1, filters.rank()), ofPatches));
  }
  Tensor sums = summedAs(
      sliding.sums, dot(filters, patches, {0}, {1}, range(outputsEnd, filters.rank()), ofPatches));
  return transpose(sums,
                   join({{outputsEnd}, range(0, outputsEnd), range(outputsEnd + 1, sums.rank())}));
}

/// Input positions that are alike modulo the stride meet the same taps. Each such phase is a
/// convolution of the output with stride 1; they are computed together, and then interleaved.
Tensor findInput(Tensor filters, Tensor output, DimsRef sizes, const Sliding &forward) {
  auto rank = std::ssize(sizes);
  Sliding back{.strides = Dims(rank, 1), .sums = forward.sums};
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
  Tensor input = slide(transpose(filters, join({{0, 2}, phases, {1}, taps})), output, back);
  DimsRef leading = input.shape().take_front(kFirstPosition);
  input = resize(input, join({leading, forward.strides, back.positions}));
  input = reshape(transpose(input, interleaved), join({leading, covered}));
  return resize(input, join({leading, sizes}));
}

} // namespace

Tensor expand(ConvolveOp op, Builder &b) {
  auto sizesOf = [&](Unknown which) { return Dims(shapeOf(op.getTensor(which)).drop_front(2)); };
  auto inGroups = [&](Unknown which) {
    Tensor tensor(b, op.getTensor(which));
    Dims shape(tensor.shape());
    int64_t dim = which == Unknown::Weight ? 0 : 1;
    shape[dim] /= op.getGroups();
    shape.insert(shape.begin() + dim, op.getGroups());
    return reshape(tensor, shape);
  };
  Sliding sliding{sizesOf(Unknown::Output), sizesOf(Unknown::Weight),
                  Dims(op.getStrides()),    Dims(op.getDilations()),
                  Dims(op.getPadding()),    op.getType().getElementType()};
  Tensor result;
  if (op.getUnknown() == Unknown::Output) {
    Tensor filters = inGroups(Unknown::Weight);
    result = slide(filters, inGroups(Unknown::Input), sliding);
  } else if (op.getUnknown() == Unknown::Input) {
    Tensor filters = inGroups(Unknown::Weight);
    result = findInput(filters, inGroups(Unknown::Output), sizesOf(Unknown::Input), sliding);
  } else {
    Tensor output = inGroups(Unknown::Output);
    Tensor patches = patchesOf(inGroups(Unknown::Input), sliding);
    result = summedAs(sliding.sums, dot(output, patches, {1}, {1},
                                        join({{0}, range(kFirstPosition, output.rank())}),
                                        join({{0}, range(output.rank(), patches.rank())})));
  }
  return reshape(result, shapeOf(op));
}

} // namespace dtc::fusion
