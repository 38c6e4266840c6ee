#include "compiler/codegen/cpu/memory.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

unsigned alignmentOf(const Address &address) {
  return address.elementType.getIntOrFloatBitWidth() / 8;
}

/// One pointer for each lane of `position`.
Value pointerTo(const Address &address, Lanes position) {
  return LLVM::GEPOp::create(position.builder(), position.typeWith(address.buffer.getType()),
                             address.elementType, address.buffer, position.value());
}

Lanes zeros(const Address &address, int64_t lanes) {
  Builder &b = address.first.builder();
  return Lanes(b, arith::ConstantOp::create(b, b.getZeroAttr(address.elementType))).spread(lanes);
}

Lanes allLanes(const Address &address) {
  Builder &b = address.first.builder();
  return Lanes::integer(b, 1, b.getI1Type()).spread(address.lanes());
}

Lanes loadRun(const Address &address, Lanes start, int64_t length, Lanes mask) {
  Builder &b = start.builder();
  Type type = length > 1 ? VectorType::get(length, address.elementType) : address.elementType;
  Value pointer = pointerTo(address, start);
  if (!mask)
    return {b, LLVM::LoadOp::create(b, type, pointer, alignmentOf(address))};
  return {b, LLVM::MaskedLoadOp::create(b, type, pointer, mask, zeros(address, length),
                                        alignmentOf(address))};
}

/// Whether some lane wants each of `length` elements.
Lanes maskOfElements(Lanes mask, graph::DimsRef picks, int64_t length) {
  // Lanes that share an element are dealt out over several shuffles.
  SmallVector<graph::Dims> rounds;
  graph::Dims readers(length, 0);
  for (auto [lane, element] : llvm::enumerate(picks)) {
    if (readers[element] == std::ssize(rounds))
      rounds.emplace_back(length, mask.count());
    rounds[readers[element]++][element] = lane;
  }
  Lanes none = mask.number(0), wanted = none;
  for (graph::DimsRef lanes : rounds)
    wanted = wanted | mask.shuffle(lanes, none.spread(mask.count()));
  return wanted;
}

Lanes loadAndPick(const Address &address, Lanes mask) {
  auto [lowest, highest] = std::ranges::minmax(address.offsets);
  int64_t length = highest - lowest + 1;
  graph::Dims picks = llvm::map_to_vector(address.offsets, [&](int64_t at) { return at - lowest; });
  Lanes wanted = mask ? maskOfElements(mask, picks, length) : Lanes();
  Lanes picked = loadRun(address, address.first + lowest, length, wanted).shuffle(picks);
  return mask ? select(mask, picked, zeros(address, 1)) : picked;
}

} // namespace

Spacing spacingOf(graph::DimsRef offsets) {
  constexpr int64_t kMostElementsPerLane = 4;
  auto [lowest, highest] = std::ranges::minmax(offsets);
  if (lowest == highest)
    return Spacing::Alike;
  if (llvm::equal(offsets, llvm::seq(std::ssize(offsets))))
    return Spacing::Contiguous;
  return highest - lowest < kMostElementsPerLane * std::ssize(offsets) ? Spacing::Near
                                                                       : Spacing::Apart;
}

Lanes Address::positions() const {
  if (spacingOf(offsets) == Spacing::Alike)
    return first;
  Builder &b = first.builder();
  auto steps = llvm::map_to_vector(offsets, [&](int64_t offset) {
    return APInt(64, offset).trunc(first.elementType().getIntOrFloatBitWidth());
  });
  auto type = VectorType::get(lanes(), first.elementType());
  return first + Lanes(b, arith::ConstantOp::create(b, DenseElementsAttr::get(type, steps)));
}

Lanes load(const Address &address, Lanes mask) {
  Builder &b = address.first.builder();
  Spacing spacing = address.first.isVector() ? Spacing::Apart : spacingOf(address.offsets);
  if (mask && !mask.isVector())
    return computeIf(
        mask, [&] { return load(address); },
        zeros(address, spacing == Spacing::Alike ? 1 : address.lanes()));
  if (spacing == Spacing::Alike && !mask)
    return loadRun(address, address.first, 1, {});
  if (spacing == Spacing::Contiguous)
    return loadRun(address, address.first, address.lanes(), mask);
  if (spacing == Spacing::Near)
    return loadAndPick(address, mask);
  Lanes unread = zeros(address, address.lanes());
  Value pointers = pointerTo(address, address.positions().spread(address.lanes()));
  return {b, LLVM::masked_gather::create(b, unread.value().getType(), pointers,
                                         mask ? mask : allLanes(address), unread.value(),
                                         alignmentOf(address))};
}

void store(const Address &address, Lanes value) {
  Builder &b = value.builder();
  Spacing spacing = spacingOf(address.offsets);
  if (spacing != Spacing::Alike)
    value = value.spread(address.lanes());
  if (spacing <= Spacing::Contiguous)
    LLVM::StoreOp::create(b, value, pointerTo(address, address.first), alignmentOf(address));
  else
    LLVM::masked_scatter::create(b, value, pointerTo(address, address.positions()),
                                 allLanes(address), alignmentOf(address));
}

} // namespace dtc::codegen::cpu
