// A filter of one tap is a matrix product, and one of a single channel is a generated kernel. The
// rest go to a kernel.convolution with a blocked weight. Ordinary ops pack it, so its memory is
// planned.
#include "compiler/fusion/libraries/convolution/sliding.h"

#include "compiler/fusion/expansions.h"
#include "formats/plan/winograd.h"

using namespace mlir;

namespace dtc::fusion {

using namespace graph;

namespace {

/// A panel is a few of the widest vectors.
constexpr int64_t kLanes = 16, kWidestPanel = 64;
constexpr int64_t kWinogradTaps = 9;

class Problem {
public:
  Problem(Tensor image, int64_t groups, int64_t outputs, const Sliding &sliding)
      : image(image), sliding(sliding), rank(std::ssize(sliding.taps)), batch(image.shape()[0]),
        groups(groups), channels(image.shape().back() / groups), outputs(outputs),
        panel(std::min(llvm::alignTo(outputs, kLanes), uint64_t{kWidestPanel})),
        panels(llvm::divideCeilSigned(outputs, panel)), tile(chooseTile()) {}

  Tensor findOutput(Tensor filters, Type type, KernelTable &table) const {
    if (isPointwise())
      return summedAs(
          type, dot(pixels(), reshape(filters, {channels, outputs}), {}, {}, {rank + 1}, {0}));
    if (isDepthwise()) {
      Tensor patches = widePatches();
      Tensor taps = transpose(reshape(filters, join({{groups}, sliding.taps})),
                              join({range(1, rank + 1), {0}}));
      Tensor terms = patches * broadcast(wide(taps), patches.shape(), tapsAndChannels());
      return convert(reduce(Reduction::Sum, terms, range(rank + 1, 2 * rank + 1)), type);
    }
    return call(table, {image, pack(wide(filters))}, type,
                join({{batch}, sliding.positions, {groups * outputs}}), /*parts=*/0);
  }

  Tensor filterGradient(Tensor gradient, KernelTable &table) const {
    Type f32 = image.builder().getF32Type();
    Dims shape = join({{groups}, sliding.taps, {channels, outputs}}), all = range(0, rank + 1);
    if (isPointwise())
      return reshape(summedAs(f32, dot(pixels(), gradient, {}, {}, all, all)), shape);
    if (isDepthwise()) {
      Tensor patches = widePatches();
      Tensor terms =
          patches * broadcast(wide(gradient), patches.shape(), join({all, {2 * rank + 1}}));
      return reshape(transpose(reduce(Reduction::Sum, terms, all), join({{rank}, range(0, rank)})),
                     shape);
    }
    // Parts of the batch give threads work, but each costs another pass over the filters.
    constexpr int64_t kLeastDepth = 1024, kMostParts = 16;
    int64_t depth = tile ? tiles(tile) * tile / 2 : batch * product(sliding.positions);
    auto parts = static_cast<int64_t>(llvm::bit_floor(
        static_cast<uint64_t>(std::clamp<int64_t>(depth / kLeastDepth, 1, kMostParts))));
    Tensor terms = call(table, {image, gradient}, f32, join({{parts}, packedShape()}), parts);
    return reshape(unpack(parts > 1 ? materialize(reduce(Reduction::Sum, terms, {0}))
                                    : reshape(terms, packedShape())),
                   shape);
  }

private:
  static Tensor wide(Tensor x) { return convert(x, x.builder().getF32Type()); }

  bool isPointwise() const {
    return groups == 1 && llvm::all_of(llvm::seq(rank), [&](int64_t i) {
             return sliding.taps[i] == 1 && sliding.padding[i] == 0 &&
                    (sliding.positions[i] - 1) * sliding.strides[i] < image.shape()[i + 1];
           });
  }

  Tensor pixels() const {
    Dims shape = join({{batch}, sliding.positions, {channels}});
    return image.shape() == DimsRef(shape)
               ? image
               : slice(image, Dims(rank + 2, 0), join({{1}, sliding.strides, {1}}), shape);
  }

  bool isDepthwise() const { return channels == 1 && outputs == 1; }
  Dims tapsAndChannels() const { return range(rank + 1, 2 * rank + 2); }

  /// [batch, positions..., taps..., groups]
  Tensor widePatches() const {
    return wide(
        transpose(patchesOf(image, 1, sliding),
                  join({{0}, range(rank + 1, 2 * rank + 1), range(1, rank + 1), {2 * rank + 1}})));
  }

  int64_t tiles(int64_t side) const {
    return batch * llvm::divideCeilSigned(sliding.positions[0], side) *
           llvm::divideCeilSigned(sliding.positions[1], side);
  }

  /// Winograd's method takes 16 products for 2x2 outputs, or 36 for 4x4, in place of 9 for each.
  /// It pays only with enough channels and tiles, and too many channels would not stay in the
  /// cache.
  int64_t chooseTile() const {
    constexpr int64_t kMostChannels = 512, kTilesOfFilters = 64;
    if (sliding.taps != Dims{3, 3} || sliding.strides != Dims{1, 1} ||
        sliding.dilations != Dims{1, 1} || std::min(channels, outputs) < 2 * kLanes ||
        std::max(channels, outputs) > kMostChannels)
      return 0;
    int64_t best = 0, least = kWinogradTaps * batch * product(sliding.positions);
    for (int64_t side : {2, 4})
      // A larger tile rounds more, and has to save a quarter.
      if (int64_t cost = (side + 2) * (side + 2) * (tiles(side) + kTilesOfFilters);
          4 * cost < 3 * least)
        best = side, least = cost;
    return best;
  }

  int64_t planes() const { return (tile + 2) * (tile + 2); }

  /// Each plane's multiple of each tap.
  Tensor winogradMatrix() const {
    SmallVector<float> numbers;
    forEachIndex({tile + 2, tile + 2, 3, 3}, [&](DimsRef i) {
      numbers.push_back(static_cast<float>(winograd::multipleOfTap(tile, i[0], i[2]) *
                                           winograd::multipleOfTap(tile, i[1], i[3])));
    });
    Builder &b = image.builder();
    auto type = RankedTensorType::get({planes(), kWinogradTaps}, b.getF32Type());
    return literal(b, DenseElementsAttr::get(type, ArrayRef(numbers)));
  }

  Dims packedShape() const {
    return tile ? Dims{planes(), groups, panels, channels, panel}
                : Dims{groups, panels, product(sliding.taps), channels, panel};
  }

  Tensor pack(Tensor filters) const {
    filters = padAlong(filters, filters.rank() - 1, 0, panels * panel - outputs);
    filters = reshape(filters, {groups, product(sliding.taps), channels, panels, panel});
    if (tile == 0)
      return transpose(filters, {0, 3, 1, 2, 4});
    return dot(winogradMatrix(), materialize(transpose(filters, {1, 0, 3, 2, 4})), {}, {}, {1},
               {0});
  }

  /// The adjoint of `pack`.
  Tensor unpack(Tensor packed) const {
    Tensor filters = tile ? transpose(materialize(dot(winogradMatrix(), packed, {}, {}, {0}, {0})),
                                      {1, 0, 3, 2, 4})
                          : transpose(packed, {0, 2, 3, 1, 4});
    filters = reshape(filters, {groups, product(sliding.taps), channels, panels * panel});
    return sliceAlong(filters, 3, 0, outputs);
  }

  Tensor call(KernelTable &table, ArrayRef<Value> operands, Type type, DimsRef shape,
              int64_t parts) const {
    auto lifted = [&](DimsRef numbers, int64_t fill) {
      return join({Dims(kernel::ConvolutionOp::kMostSpatialDims - rank, fill), numbers});
    };
    Builder &b = image.builder(), detached(b.getOrigin(), b.getContext());
    auto shapeWith = [&](int64_t first, int64_t second, DimsRef spatial) {
      return join({{first, second}, lifted(spatial, 1)});
    };
    auto kernel = kernel::ConvolutionOp::create(
        detached, "convolution", cast<FloatType>(image.elementType()),
        parts > 0 ? ConvolutionTensor::Weight : ConvolutionTensor::Output,
        shapeWith(batch, groups * channels, image.shape().slice(1, rank)),
        shapeWith(groups * outputs, channels, sliding.taps),
        shapeWith(batch, groups * outputs, sliding.positions), lifted(sliding.strides, 1),
        lifted(sliding.padding, 0), lifted(sliding.dilations, 1), groups, /*channels_last=*/true,
        /*tf32=*/false, /*wide=*/parts == 0 && type != image.elementType(), /*workspace=*/0, panel,
        tile, parts);
    StringRef name = table.add(kernel.getOperation());
    return {b, kernel::CallOp::create(b, RankedTensorType::get(shape, type), name, operands, {1})
                   .getResult(0)};
  }

  Tensor image;
  const Sliding &sliding;
  int64_t rank, batch, groups;
  /// Of one group.
  int64_t channels, outputs, panel, panels;
  /// The side of a tile of Winograd's method, or 0.
  int64_t tile;
};

} // namespace

Tensor patchesOf(Tensor image, int64_t first, const Sliding &sliding) {
  Dims ones(image.rank(), 1), starts(image.rank(), 0), skipped = starts;
  Dims padded(image.shape()), reached = padded;
  for (auto [i, padding] : llvm::enumerate(sliding.padding)) {
    size_t dim = first + i;
    (padding > 0 ? starts : skipped)[dim] = std::abs(padding);
    reached[dim] = (sliding.positions[i] - 1) * sliding.strides[i] +
                   (sliding.taps[i] - 1) * sliding.dilations[i] + 1;
    padded[dim] = std::max(starts[dim] + padded[dim], skipped[dim] + reached[dim]);
  }
  // Neither the image nor its border is to be computed again for every tap.
  image = materialize(image);
  if (DimsRef(padded) != image.shape())
    image = materialize(pad(image, starts, ones, padded));
  image = slice(image, skipped, ones, reached);
  int64_t end = first + std::ssize(sliding.taps);
  Dims before = range(0, first), spatial = range(first, end), after = range(end, image.rank());
  Dims shape = join({pick(reached, before), sliding.taps, sliding.positions, pick(reached, after)});
  return image.wrap(kernel::WindowOp::create(
      image.builder(), image.type().clone(shape), image, join({before, spatial, spatial, after}),
      join({pick(ones, before), sliding.dilations, sliding.strides, pick(ones, after)})));
}

Tensor convolveChannelsLast(Tensor image, Tensor filters, const Sliding &sliding, Type type,
                            KernelTable &table) {
  return Problem(image, filters.shape().front(), filters.shape().back(), sliding)
      .findOutput(filters, type, table);
}

Tensor filterGradient(Tensor image, Tensor gradient, int64_t groups, const Sliding &sliding,
                      KernelTable &table) {
  return Problem(image, groups, gradient.shape().back() / groups, sliding)
      .filterGradient(gradient, table);
}

} // namespace dtc::fusion
