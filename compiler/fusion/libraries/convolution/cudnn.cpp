// cuDNN's tensor-core kernels want the channels last, in multiples of 8, and groups of only a few
// widths. Given anything else, cuDNN copies the tensors into its workspace or leaves the tensor
// cores. So the convolution is first rewritten into an equal one that cuDNN takes as it is.
//
// Each rewrite only pads the input x, the weight w and the output y, and moves their elements. For
// ResNet's first layer, with a stride of 2:
//
//                            x                   w                y
//     channels last          [n, 224, 224, 3]    [64, 7, 7, 3]    [n, 112, 112, 64]
//     strides folded         [n, 115, 115, 12]   [64, 4, 4, 12]   the same, with a stride of 1
//     channels padded        [n, 115, 115, 16]   [64, 4, 4, 16]   the same
//
// The tensor that the op computes does not exist yet. A placeholder goes through the rewrites in
// its place, and cuDNN's result goes back through their adjoints, as a gradient would.
#include "compiler/fusion/libraries/convolution/lowerings.h"

#include "compiler/target/slow_paths.h"

#include <bit>

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;
using enum ConvolutionTensor;

/// Tensor cores take channels in multiples of this.
constexpr int64_t kAlignment = 8;
/// cuDNN reads groups in place if their inputs and outputs have one width, a power of two up to
/// this.
constexpr int64_t kWidestGroup = 32;
/// The largest filter and stride of cuDNN's kernels for depthwise convolutions of images.
constexpr int64_t kMostDepthwiseTaps = 49, kLargestStride = 2;

int64_t roundUp(int64_t size, int64_t step) { return llvm::divideCeilSigned(size, step) * step; }
int64_t powerAbove(int64_t size) { return std::bit_ceil<uint64_t>(size); }

Tensor padEnds(Tensor x, DimsRef shape) {
  return pad(x, Dims(x.rank(), 0), Dims(x.rank(), 1), shape);
}

/// A convolution with all three of its tensors.
class Problem {
public:
  Problem(std::array<Tensor, 3> tensors, ConvolveOp op, bool tf32, bool isChannelsLast)
      : x(tensors[0]), w(tensors[1]), y(tensors[2]), computed(op.getComputed()),
        strides(op.getStrides()), padding(op.getPadding()), dilations(op.getDilations()),
        groups(op.getGroups()), rank(std::ssize(strides)), tf32(tf32),
        isChannelsLast(isChannelsLast) {}

  void rewrite() {
    if (isChannelsLast && gainsByFolding())
      foldStrides();
    if (!hasRegularOutput())
      padInputTo(reachedSizes());
    if (isChannelsLast && !isPlainDepthwise())
      alignChannels();
  }

  /// The placeholder of the computed tensor, as the rewrites left it.
  Tensor placeholder() const { return computed == Input ? x : computed == Weight ? w : y; }

  /// Its value, in `type` if it is a sum of several calls.
  Tensor solve(Type type, KernelTable &table) const {
    // For larger tensors, cuDNN's tensor-core kernels add parts of a weight's gradient in 16 bits.
    const int64_t batch = x.shape()[0];
    if (computed != Weight || batch == 1 ||
        llvm::isInt<32>(std::max(product(x.shape()), product(y.shape()))))
      return call(table);
    Builder &b = x.builder();
    auto solveRows = [&](int64_t first, int64_t count) {
      Problem part = *this;
      part.x = sliceAlong(x, 0, first, count);
      part.y = sliceAlong(y, 0, first, count);
      return convert(part.solve(b.getF32Type(), table), b.getF32Type());
    };
    Tensor firstHalf = solveRows(0, batch / 2);
    return convert(firstHalf + solveRows(batch / 2, batch - batch / 2), type);
  }

private:
  int64_t firstSpatialDim() const { return isChannelsLast ? 1 : 2; }
  DimsRef sizesOf(Tensor tensor) const { return tensor.shape().slice(firstSpatialDim(), rank); }
  /// Of one group, with the channels last.
  int64_t inputChannels() const { return w.shape().back(); }
  int64_t outputChannels() const { return w.shape().front() / groups; }
  bool isDilated() const { return *llvm::max_element(dilations) > 1; }

  //===--- Positions ---===//

  /// How much of the padded input the filters cover.
  Dims reachedSizes() const {
    Dims sizes;
    for (int64_t i = 0; i < rank; ++i)
      sizes.push_back((sizesOf(y)[i] - 1) * strides[i] + (sizesOf(w)[i] - 1) * dilations[i] + 1);
    return sizes;
  }

  /// Whether the output has every position that fits, which a transposed convolution's need not.
  bool hasRegularOutput() const {
    const Dims reached = reachedSizes();
    return llvm::all_of(llvm::seq(rank), [&](int64_t i) {
      const int64_t spare = sizesOf(x)[i] + 2 * padding[i] - reached[i];
      return spare >= 0 && spare < strides[i];
    });
  }

  /// Makes the padding a part of the input, whose ends are then padded or cut to `sizes`.
  void padInputTo(DimsRef sizes) {
    const Dims ones(x.rank(), 1), zeros(x.rank(), 0);
    Dims starts = zeros, padded(x.shape()), wanted(x.shape());
    for (int64_t i = 0; i < rank; ++i) {
      const int64_t dim = firstSpatialDim() + i;
      starts[dim] = std::exchange(padding[i], 0);
      wanted[dim] = sizes[i];
      padded[dim] = std::max(sizes[i], starts[dim] + padded[dim]);
    }
    x = slice(pad(x, starts, ones, padded), zeros, ones, wanted);
  }

  Dims foldedTaps() const {
    Dims taps;
    for (auto [size, stride] : llvm::zip_equal(sizesOf(w), strides))
      taps.push_back(llvm::divideCeilSigned(size, stride));
    return taps;
  }

  /// Folding saves work where few channels would be mostly padding. It is also worth some more work
  /// for a large stride, for which cuDNN would copy the input or leave the tensor cores.
  bool gainsByFolding() const {
    if (groups > 1 || isDilated())
      return false;
    const int64_t before = product(sizesOf(w)) * roundUp(inputChannels(), kAlignment);
    const int64_t after =
        product(foldedTaps()) * roundUp(inputChannels() * product(strides), kAlignment);
    return after < (*llvm::max_element(strides) > kLargestStride ? 2 * before : before);
  }

  /// Space to depth: the positions within one stride become channels, which leaves a stride of 1.
  void foldStrides() {
    Dims sizes, taps = foldedTaps();
    for (int64_t i = 0; i < rank; ++i) {
      sizes.push_back((sizesOf(y)[i] - 1 + taps[i]) * strides[i]);
      taps[i] *= strides[i];
    }
    padInputTo(sizes);
    x = spaceToDepth(x);
    w = spaceToDepth(padEnds(w, join({{w.shape().front()}, taps, {inputChannels()}})));
    llvm::fill(strides, 1);
  }

  Tensor spaceToDepth(Tensor tensor) const {
    const int64_t channels = tensor.shape().back();
    Dims split = {tensor.shape().front()}, folded = split, blocks = {0}, phases;
    for (auto [size, stride] : llvm::zip_equal(sizesOf(tensor), strides)) {
      blocks.push_back(std::ssize(split));
      phases.push_back(blocks.back() + 1);
      split.append({size / stride, stride});
      folded.push_back(size / stride);
    }
    tensor = permute(reshape(tensor, join({split, {channels}})),
                     join({blocks, phases, {std::ssize(split)}}));
    return reshape(tensor, join({folded, {product(strides) * channels}}));
  }

  //===--- Channels ---===//

  /// Memory bounds these, and cuDNN has kernels for them that need no tensor cores.
  bool isPlainDepthwise() const {
    return groups > 1 && inputChannels() == 1 && outputChannels() == 1 && rank < 3 &&
           !isDilated() && product(sizesOf(w)) <= kMostDepthwiseTaps &&
           *llvm::max_element(strides) <= kLargestStride;
  }

  bool hasNarrowGroups() const {
    return groups > 1 && std::max(inputChannels(), outputChannels()) <= kWidestGroup;
  }

  void alignChannels() {
    if (!hasNarrowGroups())
      return padChannels(groups, roundUp(inputChannels(), kAlignment),
                         roundUp(outputChannels(), kAlignment));
    const int64_t width = powerAbove(std::max(inputChannels(), outputChannels()));
    // On a B200, the input's gradient of a volume has tensor cores only for the widest groups.
    const int64_t together = llvm::divideCeilSigned(rank == 3 ? kWidestGroup : kAlignment, width);
    padChannels(roundUp(groups, together), width, width);
    if (together > 1)
      mergeGroups(together);
  }

  void padChannels(int64_t newGroups, int64_t inputs, int64_t outputs) {
    auto padImage = [&](Tensor image, int64_t channels) {
      const Dims pixels(image.shape().drop_back());
      if (image.shape().back() == newGroups * channels)
        return image;
      image = reshape(image, join({pixels, {groups, image.shape().back() / groups}}));
      return reshape(padEnds(image, join({pixels, {newGroups, channels}})),
                     join({pixels, {newGroups * channels}}));
    };
    x = padImage(x, inputs);
    y = padImage(y, outputs);
    const Dims taps(sizesOf(w)), shape = join({{newGroups * outputs}, taps, {inputs}});
    if (w.shape() != DimsRef(shape)) {
      w = reshape(w, join({{groups, outputChannels()}, w.shape().drop_front()}));
      w = reshape(padEnds(w, join({{newGroups, outputs}, taps, {inputs}})), shape);
    }
    groups = newGroups;
  }

  /// Makes one group of every `count`, with their filters as the blocks on its weight's diagonal.
  void mergeGroups(int64_t count) {
    const Dims taps(sizesOf(w));
    const int64_t inputs = inputChannels(), rest = outputChannels() * product(taps);
    const Dims shape = join({{w.shape().front()}, taps, {count * inputs}});
    groups /= count;
    w = pad(reshape(w, {groups, count, rest, inputs}), {0, 0, 0, 0}, {1, count + 1, 1, 1},
            {groups, count * count, rest, inputs});
    w = reshape(permute(reshape(w, {groups, count, count, rest, inputs}), {0, 1, 3, 2, 4}), shape);
  }

  //===--- The call ---===//

  /// What cuDNN needs beyond the workspace that every plan has.
  int64_t workspaceBytes() const {
    // Partial sums of a weight's gradient, or another layout of the weight.
    int64_t bytes = product(w.shape()) * static_cast<int64_t>(sizeof(float));
    if (!isChannelsLast)
      return bytes;
    // It copies the images to pull wide groups apart, and pads each to a power of two.
    if (groups > 1 && !hasNarrowGroups())
      return bytes + bytesOf(x.value()) / inputChannels() * powerAbove(inputChannels()) +
             bytesOf(y.value()) / outputChannels() * powerAbove(outputChannels());
    // Its TF32 kernels for gradients want other layouts, for groups and on an A100.
    if (x.elementType().isF32() && computed != Output && !isPlainDepthwise())
      return bytes + bytesOf(x.value()) + bytesOf(y.value());
    return bytes;
  }

  Tensor call(KernelTable &table) const {
    // A line is an image of height 1.
    auto lifted = [&](DimsRef numbers, int64_t height) {
      return rank > 1 ? Dims(numbers) : join({{height}, numbers});
    };
    auto dimensionsOf = [&](Tensor tensor) {
      const DimsRef shape = tensor.shape();
      return join({{shape[0], shape[isChannelsLast ? rank + 1 : 1]}, lifted(sizesOf(tensor), 1)});
    };
    Builder &b = x.builder(), detached(b.getOrigin(), b.getContext());
    StringRef name = table.add(kernel::ConvolutionOp::create(
                                   detached, "convolution", cast<FloatType>(x.elementType()),
                                   computed, dimensionsOf(x), dimensionsOf(w), dimensionsOf(y),
                                   lifted(strides, 1), lifted(padding, 0), lifted(dilations, 1),
                                   groups, isChannelsLast, tf32, /*wide=*/false, workspaceBytes())
                                   .getOperation());
    const std::array<Value, 2> operands = {computed == Input ? y : x, computed == Weight ? y : w};
    return {b, kernel::CallOp::create(b, placeholder().type(), name, operands, {1}).getResult(0)};
  }

  Tensor x, w, y;
  ConvolutionTensor computed;
  Dims strides, padding, dilations;
  int64_t groups, rank;
  bool tf32, isChannelsLast;
};

/// Takes `result` back through the ops that made `rewritten` of `original`, and erases those.
Tensor undoRewrites(Tensor result, Value rewritten, Value original) {
  while (rewritten != original) {
    Operation *op = rewritten.getDefiningOp();
    result = result.wrap(
        cast<Differentiable>(op).vjp(result.builder(), {result.value()}, {true}).front());
    rewritten = op->getOperand(0);
    op->erase();
  }
  return result;
}

} // namespace

bool formCudnnConvolution(ConvolveOp op, bool tf32, ChannelsLast &layouts, KernelTable &table) {
  const Type type = op.getLhs().getType().getElementType();
  if (type.isF64() || op.getStrides().size() > 3) {
    // The patches are written once and read once, and hold the input once for each tap.
    const int64_t taps = product(shapeOf(op.getTensor(Weight)).drop_front(2));
    noteSlowPath(op,
                 {.cause = type.isF64() ? "a convolution in f64 is not given to cuDNN"
                                        : "cuDNN has no convolution of more than three dimensions",
                  .bytes = 2 * taps * bytesOf(op.getTensor(Input)) / product(op.getStrides()),
                  .launches = 1});
    return false;
  }
  // Plain f32 has no use of tensor cores, and cuDNN's other kernels want the channels first.
  const bool isChannelsLast = tf32 || !type.isF32();
  const int64_t rank = op.getType().getRank();
  const Dims order = isChannelsLast ? join({{0}, range(2, rank), {1}}) : range(0, rank);

  Builder b(originOf(op), op);
  auto placeholder = UnrealizedConversionCastOp::create(
      b, RankedTensorType::get(pick(shapeOf(op), order), type), ValueRange());
  auto tensorOf = [&](ConvolutionTensor which) {
    Tensor tensor(b, which == op.getComputed() ? placeholder.getResult(0) : op.getTensor(which));
    return isChannelsLast && which != op.getComputed() ? layouts.of(tensor, 1) : tensor;
  };
  Problem problem({tensorOf(Input), tensorOf(Weight), tensorOf(Output)}, op, tf32, isChannelsLast);
  problem.rewrite();
  // cuDNN sums in f32, but gives its result in the operands' type.
  const Type resultType = op.getType().getElementType();
  Tensor result = undoRewrites(problem.solve(resultType, table), problem.placeholder(),
                               placeholder.getResult(0));
  placeholder.erase();

  if (isChannelsLast && op.getComputed() != Weight) {
    layouts.replace(op, convert(result, resultType), 1);
    return true;
  }
  if (isChannelsLast)
    result = permute(result, join({{0, rank - 1}, range(1, rank - 1)}));
  op.replaceAllUsesWith(convert(result, resultType).value());
  op.erase();
  return true;
}

} // namespace dtc::fusion
