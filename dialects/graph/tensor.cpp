#include "dialects/graph/tensor.h"

#include "dialects/graph/functions.h"
#include "dialects/graph/graph.h"
#include "dialects/graph/window.h"

#include <fmt/format.h>

using namespace mlir;

namespace dtc::graph {
namespace {

/// Far beyond any machine, and small enough that sizes in bytes never overflow.
constexpr int64_t kMostElements = int64_t{1} << 48;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args &&...args) {
  throw ShapeError(fmt::format(format, std::forward<Args>(args)...));
}

std::string show(DimsRef dims) { return fmt::format("[{}]", fmt::join(dims, ",")); }

RankedTensorType checkedType(DimsRef shape, Type elementType) {
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 1)
      refuse("shape {} has no elements; every size must be at least 1", show(shape));
    if (llvm::MulOverflow(elements, size, elements) || elements > kMostElements)
      refuse("shape {} has more than 2^48 elements", show(shape));
  }
  return RankedTensorType::get(shape, elementType);
}

/// `dims` in ascending order.
Dims checkedDims(Tensor x, DimsRef dims) {
  Dims sorted(dims);
  llvm::sort(sorted);
  if (!areAscendingDims(sorted, x.rank()))
    refuse("{} are not distinct dimensions of {}", show(dims), x.str());
  return sorted;
}

void checkDim(Tensor x, int64_t dim) {
  if (dim < 0 || dim >= x.rank())
    refuse("{} has no dimension {}", x.str(), dim);
}

template <typename Op, typename... Args>
Tensor create(Builder &b, DimsRef shape, Type elementType, Args &&...args) {
  return {b, Op::create(b, checkedType(shape, elementType), std::forward<Args>(args)...)};
}

Tensor withoutBooleans(Tensor x) {
  return x.elementType().isInteger(1) ? convert(x, x.builder().getI64Type()) : x;
}

Tensor asFloat(Tensor x) { return x.isFloat() ? x : convert(x, x.builder().getF32Type()); }

Tensor asIndices(Tensor x) {
  if (x.isFloat() || x.elementType().isInteger(1))
    refuse("indices must be integers, not {}", x.str());
  return convert(x, x.builder().getI64Type());
}

/// The type in which `function` takes operands that were promoted to `type`.
Type typeFor(Function function, Type type, Builder &b) {
  Signature signature = infoOf(function).signature;
  if (accepts(signature, type))
    return type;
  if (isa<FloatType>(type))
    refuse("{} takes integers, not {}", stringifyFunction(function).str(), nameOf(dtypeOf(type)));
  return signature == Signature::Float ? Type(b.getF32Type()) : b.getI64Type();
}

Dims replaced(DimsRef values, int64_t index, int64_t value) {
  Dims result(values);
  result[index] = value;
  return result;
}

std::optional<Dims> mergeShapes(DimsRef a, DimsRef b) {
  if (a.size() < b.size())
    std::swap(a, b);
  Dims shape(a);
  for (auto [size, other] : llvm::zip(llvm::reverse(shape), llvm::reverse(b))) {
    if (size != other && size != 1 && other != 1)
      return std::nullopt;
    size = std::max(size, other);
  }
  return shape;
}

} // namespace

//===--- Types ---===//

Type elementTypeOf(MLIRContext *context, DType dtype) {
  switch (dtype) {
  case DType::Bool:
    return IntegerType::get(context, 1);
  case DType::U8:
    return IntegerType::get(context, 16);
  case DType::F16:
    return Float16Type::get(context);
  case DType::BF16:
    return BFloat16Type::get(context);
  case DType::F32:
    return Float32Type::get(context);
  case DType::F64:
    return Float64Type::get(context);
  default:
    return IntegerType::get(context, 8 * dtc::bytesOf(dtype));
  }
}

DType dtypeOf(Type type) {
  if (isa<FloatType>(type))
    return type.isF32()   ? DType::F32
           : type.isF64() ? DType::F64
           : type.isF16() ? DType::F16
                          : DType::BF16;
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return DType::Bool;
  case 8:
    return DType::I8;
  case 16:
    return DType::I16;
  case 32:
    return DType::I32;
  default:
    return DType::I64;
  }
}

TensorSpec specOf(Type tensorType) {
  auto type = cast<ShapedType>(tensorType);
  return {dtypeOf(type.getElementType()), type.getShape().vec()};
}

RankedTensorType tensorTypeOf(MLIRContext *context, const TensorSpec &spec) {
  return checkedType(spec.shape, elementTypeOf(context, spec.dtype));
}

//===--- Sources ---===//

Tensor constant(Builder &b, Number value, Type elementType) {
  Array scalar(RankedTensorType::get({}, elementType));
  scalar.elements = {value};
  return {b, ConstantOp::create(b, scalar.type, scalar.toLiteral())};
}

Tensor constant(Builder &b, double value, Type elementType) {
  return constant(b, Number::of(value, elementType), elementType);
}

Tensor integer(Builder &b, int64_t value) {
  return constant(b, Number::ofInteger(value), b.getI64Type());
}

Tensor literal(Builder &b, DenseElementsAttr values) {
  RankedTensorType type = checkedType(values.getType().getShape(), values.getElementType());
  if (!values.isSplat())
    return {b, ConstantOp::create(b, type, values)};
  DenseElementsAttr scalar = values.resizeSplat(type.clone(DimsRef()));
  return broadcastTo({b, ConstantOp::create(b, scalar.getType(), scalar)}, type.getShape());
}

Tensor fullLike(Tensor like, double value) {
  return broadcastTo(constant(like.builder(), value, like.elementType()), like.shape());
}

Tensor iota(Builder &b, DimsRef shape) { return create<IotaOp>(b, shape, b.getI64Type()); }

Tensor iotaAlong(Builder &b, DimsRef shape, int64_t dim) {
  if (dim < 0 || dim >= std::ssize(shape))
    refuse("shape {} has no dimension {}", show(shape), dim);
  return broadcast(iota(b, {shape[dim]}), shape, {dim});
}

Tensor runtimeScalar(Builder &b, StringRef name, Type elementType) {
  return create<ScalarOp>(b, {}, elementType, name);
}

//===--- Elementwise ---===//

Type promotedType(ArrayRef<Tensor> operands) {
  auto strength = [](Tensor x) {
    unsigned width = x.elementType().getIntOrFloatBitWidth();
    return std::tuple(x.isFloat(), width > 1, x.rank() > 0, width);
  };
  Tensor strongest = *std::ranges::max_element(operands, {}, strength);
  // Neither 16-bit float holds the other.
  for (Tensor x : operands)
    if (strength(x) == strength(strongest) && x.elementType() != strongest.elementType())
      return x.builder().getF32Type();
  return strongest.elementType();
}

Dims broadcastShape(ArrayRef<Tensor> operands) {
  Dims shape;
  for (Tensor x : operands) {
    std::optional<Dims> merged = mergeShapes(shape, x.shape());
    if (!merged)
      refuse("shapes {} and {} do not broadcast", show(shape), show(x.shape()));
    shape = *merged;
  }
  return shape;
}

Tensor map(Function function, ArrayRef<Tensor> operands) {
  const FunctionInfo &info = infoOf(function);
  assert(function != Function::Cast && "use convert");
  if (operands.size() != info.arity)
    refuse("{} takes {} tensors, not {}", stringifyFunction(function).str(), info.arity,
           operands.size());
  Builder &b = operands.front().builder();
  Dims shape = broadcastShape(operands);
  SmallVector<Value, 3> inputs;
  if (function == Function::Select) {
    if (!operands.front().elementType().isInteger(1))
      refuse("a condition must be bool, not {}", operands.front().str());
    inputs.push_back(broadcastTo(operands.consume_front(), shape));
  }
  Type type = typeFor(function, promotedType(operands), b);
  for (Tensor x : operands)
    inputs.push_back(broadcastTo(convert(x, type), shape));
  return create<MapOp>(b, shape, info.signature == Signature::Comparison ? b.getI1Type() : type,
                       function, inputs);
}

Tensor convert(Tensor x, Type elementType) {
  if (x.elementType() == elementType)
    return x;
  return create<MapOp>(x.builder(), x.shape(), elementType, Function::Cast, x.value());
}

Tensor select(Tensor condition, Tensor ifTrue, Tensor ifFalse) {
  return map(Function::Select, {condition, ifTrue, ifFalse});
}

//===--- Shapes ---===//

Tensor broadcast(Tensor x, DimsRef shape, DimsRef dims) {
  if (!areAscendingDims(dims, std::ssize(shape)) || DimsRef(pick(shape, dims)) != x.shape())
    refuse("{} is not dimensions {} of shape {}", x.str(), show(dims), show(shape));
  if (x.shape() == shape)
    return x;
  return create<BroadcastOp>(x.builder(), shape, x.elementType(), x.value(), dims);
}

Tensor broadcastTo(Tensor x, DimsRef shape) {
  if (mergeShapes(x.shape(), shape) != Dims(shape))
    refuse("{} does not broadcast to {}", x.str(), show(shape));
  int64_t first = std::ssize(shape) - x.rank();
  Dims dims = range(first, std::ssize(shape));
  llvm::erase_if(dims, [&](int64_t dim) { return x.shape()[dim - first] != shape[dim]; });
  return broadcast(reshape(x, pick(shape, dims)), shape, dims);
}

Tensor reshape(Tensor x, DimsRef shape) {
  if (x.shape() == shape)
    return x;
  if (checkedType(shape, x.elementType()).getNumElements() != product(x.shape()))
    refuse("{} cannot be reshaped to {}", x.str(), show(shape));
  return create<ReshapeOp>(x.builder(), shape, x.elementType(), x.value());
}

Tensor transpose(Tensor x, DimsRef permutation) {
  if (!std::ranges::is_permutation(permutation, range(0, x.rank())))
    refuse("{} is not a permutation of the dimensions of {}", show(permutation), x.str());
  if (llvm::is_sorted(permutation))
    return x;
  return create<TransposeOp>(x.builder(), pick(x.shape(), permutation), x.elementType(), x.value(),
                             permutation);
}

Tensor slice(Tensor x, DimsRef starts, DimsRef steps, DimsRef shape) {
  checkedType(shape, x.elementType());
  Window window{x.shape(), shape, starts, steps};
  if (!window.fits())
    refuse("{} elements from {} in steps of {} do not lie inside {}", show(shape), show(starts),
           show(steps), x.str());
  if (window.isWhole())
    return x;
  return create<SliceOp>(x.builder(), shape, x.elementType(), x.value(), starts, steps);
}

Tensor sliceAlong(Tensor x, int64_t dim, int64_t start, int64_t length, int64_t step) {
  checkDim(x, dim);
  return slice(x, replaced(Dims(x.rank(), 0), dim, start), replaced(Dims(x.rank(), 1), dim, step),
               replaced(x.shape(), dim, length));
}

Tensor flip(Tensor x, int64_t dim) {
  checkDim(x, dim);
  return sliceAlong(x, dim, x.shape()[dim] - 1, x.shape()[dim], -1);
}

Tensor pad(Tensor x, DimsRef starts, DimsRef steps, DimsRef shape) {
  Window window{shape, x.shape(), starts, steps};
  if (!window.fits() || llvm::any_of(steps, [](int64_t step) { return step < 1; }))
    refuse("{} placed at {} in steps of {} does not lie inside {}", x.str(), show(starts),
           show(steps), show(shape));
  if (window.isWhole())
    return x;
  return create<PadOp>(x.builder(), shape, x.elementType(), x.value(), starts, steps);
}

Tensor padAlong(Tensor x, int64_t dim, int64_t before, int64_t after) {
  checkDim(x, dim);
  return pad(x, replaced(Dims(x.rank(), 0), dim, before), Dims(x.rank(), 1),
             replaced(x.shape(), dim, before + x.shape()[dim] + after));
}

Tensor concat(ArrayRef<Tensor> parts, int64_t dim) {
  if (parts.empty())
    refuse("there are no tensors to concatenate");
  Tensor first = parts.front();
  checkDim(first, dim);
  if (parts.size() == 1)
    return first;
  Type type = promotedType(parts);
  Dims shape = replaced(first.shape(), dim, 0);
  SmallVector<Value> inputs;
  for (Tensor part : parts) {
    if (part.rank() != first.rank() || replaced(part.shape(), dim, shape[dim]) != shape)
      refuse("{} and {} cannot be joined along dimension {}", first.str(), part.str(), dim);
    shape[dim] += part.shape()[dim];
    inputs.push_back(convert(part, type));
  }
  return create<ConcatOp>(first.builder(), shape, type, inputs, dim);
}

//===--- Contractions and indexing ---===//

Tensor reduce(Reduction reduction, Tensor x, DimsRef dims) {
  Dims sorted = checkedDims(x, dims);
  if (reduction == Reduction::Sum || reduction == Reduction::Product)
    x = withoutBooleans(x);
  if (dims.empty())
    return x;
  return create<ReduceOp>(x.builder(), pick(x.shape(), otherDims(x.rank(), dims)), x.elementType(),
                          reduction, x.value(), DimsRef(sorted));
}

Number identityOf(Reduction reduction, Type elementType) {
  if (reduction == Reduction::Sum || reduction == Reduction::Product)
    return Number::of(reduction == Reduction::Sum ? 0 : 1, elementType);
  bool isMax = reduction == Reduction::Max;
  if (isa<FloatType>(elementType))
    return Number::ofReal(isMax ? -HUGE_VAL : HUGE_VAL);
  unsigned width = elementType.getIntOrFloatBitWidth();
  if (width == 1)
    return Number::ofInteger(!isMax);
  return Number::ofInteger(isMax ? llvm::minIntN(width) : llvm::maxIntN(width));
}

Tensor count(Tensor x, DimsRef dims) {
  Type type = x.isFloat() ? x.elementType() : x.builder().getF32Type();
  return create<CountOp>(x.builder(), {}, type, x.value(), DimsRef(checkedDims(x, dims)));
}

Tensor mean(Tensor x, DimsRef dims) {
  x = asFloat(x);
  return reduce(Reduction::Sum, x, dims) / count(x, dims);
}

Tensor dot(Tensor lhs, Tensor rhs, DimsRef lhsBatch, DimsRef rhsBatch, DimsRef lhsContracted,
           DimsRef rhsContracted) {
  Dims lhsFree = otherDims(lhs.rank(), checkedDims(lhs, join({lhsBatch, lhsContracted})));
  Dims rhsFree = otherDims(rhs.rank(), checkedDims(rhs, join({rhsBatch, rhsContracted})));
  for (auto [left, right] : {std::pair(lhsContracted, rhsContracted), {lhsBatch, rhsBatch}})
    if (pick(lhs.shape(), left) != pick(rhs.shape(), right))
      refuse("cannot multiply {} by {}: sizes {} and {} must be equal", lhs.str(), rhs.str(),
             show(pick(lhs.shape(), left)), show(pick(rhs.shape(), right)));
  Type type = promotedType({lhs, rhs});
  if (!isa<FloatType>(type))
    refuse("a matrix product takes floats, not {} and {}", lhs.str(), rhs.str());
  Dims shape =
      join({pick(lhs.shape(), lhsBatch), pick(lhs.shape(), lhsFree), pick(rhs.shape(), rhsFree)});
  return create<DotOp>(lhs.builder(), shape, type, convert(lhs, type).value(),
                       convert(rhs, type).value(), lhsBatch, rhsBatch, lhsContracted,
                       rhsContracted);
}

Tensor matmul(Tensor lhs, Tensor rhs) {
  if (lhs.rank() == 0 || rhs.rank() == 0)
    refuse("cannot multiply {} by {}: a matrix product takes no scalars", lhs.str(), rhs.str());
  if (lhs.rank() == 1 || rhs.rank() <= 2)
    return dot(lhs, rhs, {}, {}, {lhs.rank() - 1}, {std::max<int64_t>(rhs.rank() - 2, 0)});
  std::optional<Dims> batch = mergeShapes(lhs.shape().drop_back(2), rhs.shape().drop_back(2));
  if (!batch)
    refuse("cannot multiply {} by {}: their batches do not broadcast", lhs.str(), rhs.str());
  auto expand = [&](Tensor x) { return broadcastTo(x, join({*batch, x.shape().take_back(2)})); };
  int64_t rank = std::ssize(*batch);
  return dot(expand(lhs), expand(rhs), range(0, rank), range(0, rank), {rank + 1}, {rank});
}

Tensor gather(Tensor table, Tensor indices, int64_t batchDims) {
  checkDim(table, batchDims);
  if (table.shape().take_front(batchDims) != indices.shape().take_front(batchDims))
    refuse("{} and its indices {} must agree in their first {} dimensions", table.str(),
           indices.str(), batchDims);
  return create<GatherOp>(
      table.builder(), join({indices.shape(), table.shape().drop_front(batchDims + 1)}),
      table.elementType(), table.value(), asIndices(indices).value(), batchDims);
}

Tensor scatter(Tensor updates, Tensor indices, int64_t batchDims, int64_t length) {
  if (batchDims < 0 || batchDims > indices.rank())
    refuse("indices {} do not have {} batch dimensions", indices.str(), batchDims);
  if (updates.shape().take_front(indices.rank()) != indices.shape())
    refuse("the shape of {} must begin with that of its indices {}", updates.str(), indices.str());
  updates = withoutBooleans(updates);
  Dims shape = join({indices.shape().take_front(batchDims),
                     {length},
                     updates.shape().drop_front(indices.rank())});
  return create<ScatterOp>(updates.builder(), shape, updates.elementType(), updates.value(),
                           asIndices(indices).value(), batchDims);
}

static void checkConvolution(Tensor x, Tensor weight, const Convolution &how) {
  constexpr int64_t kLargestSetting = 1 << 14;
  int64_t rank = weight.rank() - 2;
  if (rank < 1 || x.rank() != weight.rank() || !x.isFloat() || !weight.isFloat())
    refuse("a convolution takes floats of one rank, at least 3, not {} and the weight {}", x.str(),
           weight.str());
  for (auto [name, values, least] : {std::tuple("strides", DimsRef(how.strides), 1),
                                     {"padding", how.padding, 0},
                                     {"dilations", how.dilations, 1}})
    if (std::ssize(values) != rank || *llvm::min_element(values) < least ||
        *llvm::max_element(values) > kLargestSetting)
      refuse("the {} must be {} numbers from {} to {}, not {}", name, rank, least, kLargestSetting,
             show(values));
  if (how.groups < 1 || weight.shape()[0] % how.groups != 0)
    refuse("the weight {} does not divide into {} groups", weight.str(), how.groups);
}

static Tensor createConvolution(ConvolutionTensor computed, Tensor lhs, Tensor rhs,
                                const Convolution &how, DimsRef shape) {
  Type type = promotedType({lhs, rhs});
  lhs = convert(lhs, type);
  return create<ConvolveOp>(lhs.builder(), shape, type, computed, lhs.value(),
                            convert(rhs, type).value(), DimsRef(how.strides), DimsRef(how.padding),
                            DimsRef(how.dilations), how.groups);
}

Tensor convolve(Tensor x, Tensor weight, const Convolution &how) {
  checkConvolution(x, weight, how);
  if (x.shape()[1] != weight.shape()[1] * how.groups)
    refuse("a convolution with {} input channels cannot take {}", weight.shape()[1] * how.groups,
           x.str());
  Dims shape = {x.shape()[0], weight.shape()[0]};
  for (auto [size, taps, stride, padding, dilation] :
       llvm::zip_equal(x.shape().drop_front(2), weight.shape().drop_front(2), how.strides,
                       how.padding, how.dilations)) {
    int64_t room = size + 2 * padding - (taps - 1) * dilation - 1;
    if (room < 0)
      refuse("{} with padding {} is smaller than the kernel {} with dilations {}", x.str(),
             show(how.padding), show(weight.shape().drop_front(2)), show(how.dilations));
    shape.push_back(room / stride + 1);
  }
  return createConvolution(ConvolutionTensor::Output, x, weight, how, shape);
}

Tensor convolveTransposed(Tensor x, Tensor weight, const Convolution &how, DimsRef sizes) {
  checkConvolution(x, weight, how);
  if (x.shape()[1] != weight.shape()[0])
    refuse("a transposed convolution with {} input channels cannot take {}", weight.shape()[0],
           x.str());
  if (sizes.size() != how.strides.size())
    refuse("the output size must be {} numbers, not {}", how.strides.size(), show(sizes));
  return createConvolution(ConvolutionTensor::Input, weight, x, how,
                           join({{x.shape()[0], weight.shape()[1] * how.groups}, sizes}));
}

Tensor cumsum(Tensor x, int64_t dim) {
  checkDim(x, dim);
  x = withoutBooleans(x);
  return create<CumsumOp>(x.builder(), x.shape(), x.elementType(), x.value(), dim);
}

Tensor argsort(Tensor x, bool descending) {
  checkDim(x, 0);
  return create<ArgsortOp>(x.builder(), x.shape(), x.builder().getI64Type(), x.value(), descending);
}

} // namespace dtc::graph
