#include "compiler/fusion/libraries/attention/call.h"

#include "compiler/fusion/access.h"

using namespace mlir;

namespace dtc::fusion {
namespace {

using namespace graph;
using enum AttentionBuffer::Role;

/// Finds strides for the kernel's buffers. The axes of its loops are the batch's, the heads of the
/// keys if those are fewer, and then two for each buffer.
class LayoutFinder {
public:
  struct Buffer {
    AttentionBuffer description;
    Value tensor;
    /// Otherwise it is dense, whatever views made it.
    bool followsViews = false;
    /// The tensor in memory.
    Value base;
    Dims layout;
  };

  // cuDNN has exactly two dimensions of the batch: examples and heads.
  LayoutFinder(DimsRef sizes, const AttentionShape &shape) : axisSizes(sizes), shape(shape) {
    if (!shape.isCudnn)
      return;
    const int64_t heads = sizes.empty() ? 1 : sizes.back();
    batch = {product(sizes) / heads, heads};
    axisSizes = {batch[0], heads, heads / shape.group};
  }

  /// Lets each buffer follow its views if the earlier ones still can. A dense mask may be far
  /// larger than the rest, so it goes first.
  void find() {
    auto order = llvm::to_vector(llvm::make_pointer_range(buffers));
    std::ranges::stable_partition(order, [](Buffer *x) { return x->description.role == kMask; });
    for (Buffer &buffer : buffers)
      buffer.followsViews = false;
    for (Buffer *buffer : order) {
      buffer->followsViews = !shape.isCudnn || buffer->description.role != kStatistics;
      buffer->followsViews &= tryLayouts();
    }
    tryLayouts();
  }

  SmallVector<Buffer, 0> buffers;
  Dims batch;

private:
  Dims batchAxesOf(const Buffer &buffer) const {
    if (shape.isCudnn)
      return {0, buffer.description.isSharedByGroup() ? 2 : 1};
    return range(0, std::ssize(axisSizes));
  }
  int64_t rowAxis(size_t buffer) const {
    return std::ssize(axisSizes) + 2 * static_cast<int64_t>(buffer);
  }

  bool tryLayouts() {
    Dims sizes = axisSizes;
    for (const Buffer &buffer : buffers)
      sizes.append({buffer.description.rows, buffer.description.columns});
    Space space(sizes);
    bool isLinear = true;
    auto giveUp = [&](const Index &, int64_t) {
      isLinear = false;
      return Division();
    };
    SmallVector<Index> places;
    do {
      places.clear();
      for (auto [number, buffer] : llvm::enumerate(buffers)) {
        Dims axes = join({batchAxesOf(buffer), {rowAxis(number), rowAxis(number) + 1}});
        Position position = space.at(buffer.description.role == kSeed ? Dims() : axes);
        Access access = buffer.followsViews ? followViews(buffer.tensor, position, space, giveUp)
                                            : Access{buffer.tensor, position.flatten()};
        buffer.base = access.tensor;
        places.push_back(access.place);
      }
    } while (isLinear && space.refine());
    return isLinear && llvm::all_of(llvm::seq(buffers.size()), [&](size_t number) {
             return readLayout(space, number, places[number]);
           });
  }

  bool readLayout(const Space &space, size_t number, const Index &place) {
    Buffer &buffer = buffers[number];
    Dims &layout = buffer.layout = {place.constant};
    // An axis that is one loop, or none, has one stride.
    auto addStride = [&](int64_t axis, int64_t ifUnused) {
      const size_t first = layout.size();
      for (size_t loop = 0; loop < space.numLoops(); ++loop)
        if (space.axisOf(loop) == axis)
          layout.push_back(place.multipleOf(loop));
      if (layout.size() == first)
        layout.push_back(ifUnused);
      return layout.size() == first + 1;
    };
    if (shape.isCudnn) {
      if (!llvm::all_of(batchAxesOf(buffer), [&](int64_t axis) { return addStride(axis, 0); }))
        return false;
    } else {
      batch.clear();
      for (auto [loop, size] : llvm::enumerate(space.loopSizes()))
        if (space.axisOf(loop) < std::ssize(axisSizes)) {
          batch.push_back(size);
          layout.push_back(place.multipleOf(loop));
        }
    }
    return addStride(rowAxis(number), 0) && addStride(rowAxis(number) + 1, 1) &&
           *llvm::min_element(layout) >= 0 &&
           (!buffer.description.needsContiguousRows() || layout.back() == 1) &&
           (!shape.isCudnn || suitsCudnn(buffer));
  }

  /// The masks and the statistics are made for the call, and always do.
  bool suitsCudnn(const Buffer &buffer) const {
    if (llvm::is_contained({kMask, kDropoutMask, kStatistics}, buffer.description.role))
      return true;
    const Dims sizes = join({pick(axisSizes, batchAxesOf(buffer)), {buffer.description.rows}});
    return buffer.layout[0] % kCudnnStep == 0 &&
           llvm::all_of(llvm::zip_first(sizes, DimsRef(buffer.layout).drop_front()), [](auto dim) {
             const auto [size, stride] = dim;
             return size == 1 || (stride > 0 && stride % kCudnnStep == 0);
           });
  }

  Dims axisSizes;
  const AttentionShape &shape;
};

StringRef define(const AttentionCall &call, const LayoutFinder &finder, bool isJoined, Builder &b,
                 KernelTable &table) {
  const AttentionShape &shape = call.shape;
  auto typeFor = [&](DType dtype) { return elementTypeOf(b.getContext(), dtype); };
  auto bound = [&](std::optional<int64_t> value) {
    return value ? b.getIntegerAttr(b.getIntegerType(64, /*isSigned=*/true), *value) : nullptr;
  };
  auto layouts = llvm::map_to_vector(finder.buffers, [&](const auto &buffer) -> Attribute {
    return b.getDenseI64ArrayAttr(buffer.layout);
  });
  Builder detached(b.getOrigin(), b.getContext());
  return table.add(kernel::AttentionOp::create(
                       detached, "attention", cast<FloatType>(typeFor(shape.dtype)),
                       shape.isGradient, finder.batch, shape.queries, shape.keys, shape.keyWidth,
                       shape.valueWidth, APFloat(call.attention.scale), bound(shape.band.left),
                       bound(shape.band.right), b.getArrayAttr(layouts),
                       shape.mask ? TypeAttr::get(typeFor(*shape.mask)) : nullptr,
                       shape.hasPositions, shape.hasSegments, APFloat(call.attention.dropout),
                       shape.group, isJoined, call.scratchBytes)
                       .getOperation());
}

} // namespace

// Until the call exists, each output is a view of a placeholder in the layout that is wanted.
SmallVector<Tensor> AttentionCall::build(Builder &b, KernelTable &table,
                                         MutableArrayRef<Destination> destinations) const {
  LayoutFinder finder(attention.batch(), shape);
  for (auto [number, description] : llvm::enumerate(shape.buffers()))
    finder.buffers.push_back({description, number < inputs.size() ? inputs[number] : nullptr});
  const auto outputs = MutableArrayRef(finder.buffers).drop_front(inputs.size());
  auto denseTypeOf = [&](const AttentionBuffer &buffer) {
    const std::vector<int64_t> batch = shape.batchOf(buffer, attention.batch().vec());
    return RankedTensorType::get(join({batch, {buffer.rows, buffer.columns}}),
                                 elementTypeOf(b.getContext(), buffer.dtype));
  };
  Block scratch;
  Builder aside(b.getOrigin(), b.getContext());
  aside.setInsertionPointToEnd(&scratch);
  auto placeholder = [&](Type type) {
    return Tensor(aside, scratch.addArgument(type, b.getLoc()));
  };
  auto findLayouts = [&](ArrayRef<Destination> wanted) {
    for (auto [number, output] : llvm::enumerate(outputs))
      output.tensor = number < wanted.size()
                          ? wanted[number].resultFrom(placeholder(wanted[number].storedType()))
                          : placeholder(denseTypeOf(output.description));
    finder.find();
    return llvm::all_of(outputs.take_front(wanted.size()),
                        [](const auto &output) { return output.followsViews; });
  };
  SmallVector<Destination> joined(destinations.begin(), destinations.end());
  const bool isJoined =
      shape.isGradient && !joined.empty() && Destination::join(joined) && findLayouts(joined);
  if (isJoined)
    destinations = joined;
  else
    findLayouts(destinations);

  SmallVector<Type> types;
  for (const auto &output : outputs.take_front(isJoined ? 1 : outputs.size()))
    types.push_back(
        typeOf(output.base).clone(elementTypeOf(b.getContext(), output.description.dtype)));
  if (scratchBytes > 0)
    types.push_back(RankedTensorType::get({scratchBytes}, b.getI8Type()));
  const auto bases = llvm::map_to_vector(ArrayRef(finder.buffers).take_front(inputs.size()),
                                         [](const auto &input) { return input.base; });
  auto call =
      kernel::CallOp::create(b, types, define(*this, finder, isJoined, b, table), bases, {1});

  SmallVector<Tensor> results;
  for (auto [number, output] : llvm::enumerate(outputs)) {
    Tensor result(b, call.getResult(isJoined ? 0 : number));
    if (number < destinations.size() && output.base != output.tensor)
      destinations[number].replaceWithStored(result);
    else if (number < destinations.size())
      destinations[number].replaceWith(result);
    results.push_back(result);
  }
  return results;
}

} // namespace dtc::fusion
