#include "compiler/codegen/cuda/points.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/libdevice.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

/// A kernel with more loads or stores than this could not keep all their values in registers.
constexpr size_t kMostAtOnce = 32;

Lanes applyTranscendental(graph::Function function, ArrayRef<Lanes> operands) {
  return callLibdevice(stringifyFunction(function), operands);
}

Type runTypeOf(Type type, int64_t length) {
  return length == 1 ? memoryTypeOf(type) : VectorType::get(length, memoryTypeOf(type));
}

unsigned alignmentOf(Type type, int64_t length) {
  constexpr int64_t kBufferAlignment = 16;
  return std::min(kBufferAlignment, length * memoryTypeOf(type).getIntOrFloatBitWidth() / 8);
}

} // namespace

Lanes both(Lanes condition, Lanes other) {
  return condition && other ? condition & other : condition ? condition : other;
}

Points::Points(kernel::LoopsOp kernel, const Mapping &mapping, ArrayRef<Value> buffers, Builder &b)
    : instructions{
          .convertsF16 = true, .convertsBF16 = true, .applyTranscendental = applyTranscendental},
      kernel(kernel), mapping(mapping), sizes(kernel.getSizes()),
      varying(kernel.findVaryingLoops()), buffers(buffers), b(b), widths(mapping.widths) {}

//===--- Places ---===//

Lanes Points::index(int64_t value) const {
  return Lanes::integer(b, value, b.getIntegerType(mapping.isNarrow ? 32 : 64));
}

Point Points::enter(Point outer, const Numbering &numbering, Lanes number, int64_t bound) const {
  graph::Dims greatest(sizes.size());
  for (const Digit &digit : numbering.digits) {
    // The last digit takes all that is left, so a number that is too high ends up outside its loop.
    bool isLast = &digit == &numbering.digits.back();
    Lanes value = isLast ? number : number.apply<arith::RemUIOp>(index(digit.size));
    greatest[digit.loop] += ((isLast ? bound : digit.size) - 1) * digit.step;
    Lanes &first = outer[digit.loop].first;
    first = first ? first + value * digit.step : value * digit.step;
    if (!isLast)
      number = number.apply<arith::DivUIOp>(index(digit.size));
    bound = llvm::divideCeil(bound, digit.size);
  }
  for (auto [coordinate, reached, size] : llvm::zip_equal(outer, greatest, sizes))
    if (reached >= size)
      coordinate.isInside = coordinate.first < size;
  return outer;
}

SmallVector<Point> Points::patchAt(const Point &first) const {
  SmallVector<Point> points = {first};
  for (auto [loop, width] : llvm::enumerate(widths))
    for (size_t count = points.size(), i = count; first[loop].first && i < count * width; ++i) {
      Point next = points[i - count];
      ++next[loop].offset;
      points.push_back(std::move(next));
    }
  return points;
}

Lanes Points::isInside(const Point &point, uint64_t loops) {
  Lanes condition;
  for (auto [loop, coordinate] : llvm::enumerate(point))
    if (loops >> loop & 1)
      condition = both(condition, coordinate.isInside);
  return condition;
}

Lanes Points::positionOf(kernel::Strided access, const Point &point) const {
  Lanes position = index(0);
  for (auto [coordinate, stride] : llvm::zip_equal(point, access.getStrides()))
    if (stride != 0)
      position = position + coordinate.first * stride;
  return position;
}

/// The part of a position that is known now, and so becomes part of an instruction.
static int64_t offsetOf(kernel::Strided access, const Point &point) {
  int64_t offset = access.getOffset();
  for (auto [coordinate, stride] : llvm::zip_equal(point, access.getStrides()))
    offset += coordinate.offset * stride;
  return offset;
}

Value Points::addressOf(kernel::Strided access, Value buffer, const Point &point,
                        Lanes shift) const {
  Value address = buffers[cast<BlockArgument>(buffer).getArgNumber()];
  Type element = memoryTypeOf(getElementTypeOrSelf(buffer));
  for (Lanes step : {shift, positionOf(access, point), index(offsetOf(access, point))})
    if (step)
      address = LLVM::GEPOp::create(b, address.getType(), element, address, step.value());
  return address;
}

//===--- Values ---===//

Points::Key Points::keyOf(Value value, const Point &point) const {
  Key key = {reinterpret_cast<intptr_t>(value.getAsOpaquePointer())};
  uint64_t loops = varying.lookup(value);
  for (auto [loop, coordinate] : llvm::enumerate(point))
    if (loops >> loop & 1)
      key.append({reinterpret_cast<intptr_t>(coordinate.first.value().getAsOpaquePointer()),
                  coordinate.offset});
  return key;
}

bool Points::isEntered(Value value, const Point &point) const {
  return llvm::all_of(llvm::seq(point.size()), [&](size_t loop) {
    return point[loop].first || (varying.lookup(value) >> loop & 1) == 0;
  });
}

void Points::set(Value value, const Point &point, Lanes result) {
  known[keyOf(value, point)] = result;
}

Lanes Points::get(Value value, const Point &point) {
  if (!value)
    return {};
  Key key = keyOf(value, point);
  if (auto found = known.find(key); found != known.end())
    return found->second;
  Lanes result = llvm::TypeSwitch<Operation *, Lanes>(value.getDefiningOp())
                     .Case([&](kernel::ConstantOp op) { return valueOf(op, b); })
                     .Case([&](kernel::IndexOp op) {
                       return convert(positionOf(op, point) + offsetOf(op, point), op.getType());
                     })
                     .Case([&](kernel::LoadOp op) { return load(op, point), known.at(key); })
                     .Case([&](kernel::ApplyOp op) {
                       auto operands = llvm::map_to_vector(
                           op.getInputs(), [&](Value input) { return get(input, point); });
                       // LLVM's own remainder is not exact on a GPU.
                       if (op.getFunction() == graph::Function::Rem && operands[0].isFloat())
                         return callLibdevice("fmod", operands);
                       return valueOf(op, operands, instructions);
                     });
  return known[key] = result;
}

void Points::hoist(const Passes &passes, size_t pass, ArrayRef<Point> points) {
  for (Operation &op : *kernel.getBody())
    for (Value result : op.getResults())
      for (const Point &point : points)
        if (passes.knownFrom.lookup(result) <= pass && isEntered(result, point))
          get(result, point);
}

void Points::prefetch(ArrayRef<Point> points) {
  auto plain = llvm::filter_to_vector(kernel.getOps<kernel::LoadOp>(), [](kernel::LoadOp op) {
    return !op.getMask() && !op.getShift();
  });
  for (kernel::LoadOp op : ArrayRef(plain).take_front(kMostAtOnce))
    for (const Point &point : points)
      if (isEntered(op, point))
        get(op, point);
}

//===--- Memory ---===//

Points::Run Points::runOf(kernel::Strided access) const {
  for (auto [loop, width] : llvm::enumerate(widths))
    if (int64_t length = alignedWidth(access, loop, width, varying); length > 1)
      return {loop, length};
  return {};
}

bool Points::mayBeOverwritten(Value input) {
  return llvm::any_of(
      llvm::seq<unsigned>(buffers.size() - kernel.getInputs()), [&](unsigned output) {
        return kernel.mayOverwrite(output, cast<BlockArgument>(input).getArgNumber());
      });
}

SmallVector<Lanes> Points::read(Value address, Type type, int64_t length, Lanes condition,
                                bool isInvariant) {
  Type run = runTypeOf(type, length);
  auto fetch = [&] {
    return Lanes(b,
                 LLVM::LoadOp::create(b, run, address, alignmentOf(type, length),
                                      /*isVolatile=*/false, /*isNonTemporal=*/false, isInvariant));
  };
  Lanes stored =
      condition ? computeIf(condition, fetch, {b, arith::ConstantOp::create(b, b.getZeroAttr(run))})
                : fetch();
  return llvm::map_to_vector(llvm::seq(length), [&](int64_t lane) {
    return decode(stored.lane(lane), type, instructions);
  });
}

/// Loads the whole run that the point lies in.
void Points::load(kernel::LoadOp op, Point point) {
  auto [loop, length] = runOf(op);
  if (length > 1)
    point[loop].offset -= point[loop].offset % length;
  Lanes condition = both(isInside(point, varying.lookup(op)), get(op.getMask(), point));
  Value address = addressOf(op, op.getBuffer(), point, get(op.getShift(), point));
  for (Lanes element :
       read(address, op.getType(), length, condition, !mayBeOverwritten(op.getBuffer()))) {
    set(op, point, element);
    if (length > 1)
      ++point[loop].offset;
  }
}

void Points::write(kernel::Strided access, Value buffer, const Point &patch, Lanes shift,
                   function_ref<Lanes(const Point &)> valueAt) {
  auto [loop, length] = runOf(access);
  Type type = getElementTypeOrSelf(buffer);
  for (Point point : patchAt(patch)) {
    if (length > 1 && point[loop].offset % length != 0)
      continue;
    Value address = addressOf(access, buffer, point, shift);
    SmallVector<Value> elements;
    for (int64_t lane = 0; lane < length; ++lane) {
      elements.push_back(encode(valueAt(point), type, instructions));
      if (length > 1)
        ++point[loop].offset;
    }
    Value run = length == 1 ? elements.front()
                            : vector::FromElementsOp::create(b, runTypeOf(type, length), elements);
    LLVM::StoreOp::create(b, run, address, alignmentOf(type, length));
  }
}

void Points::store(ArrayRef<kernel::StoreOp> stores, ArrayRef<Point> patches, Lanes condition) {
  bool isInPlace = llvm::any_of(kernel.getBody()->getArguments().take_front(kernel.getInputs()),
                                [&](Value input) { return mayBeOverwritten(input); });
  for (const Point &patch : patches) {
    for (const Point &point : patchAt(patch))
      for (kernel::StoreOp op : isInPlace ? stores : stores.take_front(kMostAtOnce))
        get(op.getValue(), point);
    runIf(both(condition, isInside(patch)), [&] {
      for (kernel::StoreOp op : stores)
        write(op, op.getBuffer(), patch, /*shift=*/{},
              [&](const Point &point) { return get(op.getValue(), point); });
    });
  }
}

void Points::store(kernel::StoreSumOp sum, const Point &patch, ArrayRef<Lanes> totals,
                   Lanes condition) {
  const Lanes *next = totals.begin();
  runIf(both(condition, isInside(patch)), [&] {
    write(sum, sum.getBuffer(), patch, /*shift=*/{}, [&](const Point &) { return *next++; });
  });
}

Lanes Points::needsStart(kernel::ScatterOp scatter) const {
  if (!scatter.getAddend())
    return {};
  auto pointerOf = [&](Value buffer) {
    return buffers[cast<BlockArgument>(buffer).getArgNumber()];
  };
  return {b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::ne, pointerOf(scatter.getAddend()),
                                  pointerOf(scatter.getBuffer()))};
}

SmallVector<Lanes> Points::readRow(kernel::ScatterOp scatter, Value buffer, const Point &patch,
                                   Lanes shift) {
  int64_t length = runOf(scatter).length;
  SmallVector<Lanes> elements;
  for (auto [i, point] : llvm::enumerate(patchAt(patch)))
    if (i % length == 0)
      elements.append(read(addressOf(scatter, buffer, point, shift), scatter.getValue().getType(),
                           length, {}, /*isInvariant=*/false));
  return elements;
}

void Points::startRow(kernel::ScatterOp scatter, const Point &patch, Lanes row) {
  Lanes shift = row * scatter.getRowStride();
  Type type = registerTypeOf(scatter.getValue().getType());
  SmallVector<Lanes> firsts(patchAt(patch).size(),
                            {b, arith::ConstantOp::create(b, b.getZeroAttr(type))});
  if (scatter.getAddend())
    firsts = readRow(scatter, scatter.getAddend(), patch, shift);
  const Lanes *next = firsts.begin();
  write(scatter, scatter.getBuffer(), patch, shift, [&](const Point &) { return *next++; });
}

void Points::addToRow(kernel::ScatterOp scatter, const Point &patch, Lanes row) {
  Lanes shift = row * scatter.getRowStride();
  SmallVector<Lanes> sums = readRow(scatter, scatter.getBuffer(), patch, shift);
  for (auto [i, point] : llvm::enumerate(patchAt(patch)))
    sums[i] = sums[i] + get(scatter.getValue(), point);
  const Lanes *next = sums.begin();
  write(scatter, scatter.getBuffer(), patch, shift, [&](const Point &) { return *next++; });
}

//===--- Control ---===//

void Points::runIf(Lanes condition, function_ref<void()> body) {
  if (!condition)
    return body();
  llvm::SaveAndRestore outer(known);
  codegen::runIf(condition, body);
}

Carried Points::repeat(Lanes begin, Lanes end, int64_t step, const Carried &initial,
                       function_ref<Carried(Lanes, Carried)> body) {
  llvm::SaveAndRestore outer(known);
  return codegen::repeat(begin, end, step, initial, body);
}

void Points::forEachBit(Lanes bits, function_ref<void(Lanes)> body) {
  repeat(bits.number(0), bits.apply<math::CtPopOp>(), 1, {bits}, [&](Lanes, Carried carried) {
    Lanes left(b, carried.front());
    body(left.apply<math::CountTrailingZerosOp>());
    return Carried{left & (left - 1)};
  });
}

} // namespace dtc::codegen::cuda
