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
  return Lanes::integer(b, 1, b.getI1Type()).spread(address.lanes);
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

Lanes loadAndPick(const Address &address, Lanes mask) {
  int64_t reach = address.stride * (address.lanes - 1), lowest = std::min<int64_t>(reach, 0);
  int64_t length = std::abs(reach) + 1;
  graph::Dims picks, owners(length, address.lanes);
  for (int64_t lane = 0; lane < address.lanes; ++lane)
    owners[picks.emplace_back(lane * address.stride - lowest)] = lane;
  if (mask)
    mask = mask.shuffle(owners, mask.number(0).spread(address.lanes));
  return loadRun(address, address.first + lowest, length, mask).shuffle(picks);
}

} // namespace

Lanes Address::positions() const {
  if (stride == 0 || lanes == 1)
    return first;
  Builder &b = first.builder();
  auto steps = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    return APInt(64, lane * stride).trunc(first.elementType().getIntOrFloatBitWidth());
  });
  auto type = VectorType::get(lanes, first.elementType());
  return first + Lanes(b, arith::ConstantOp::create(b, DenseElementsAttr::get(type, steps)));
}

Lanes load(const Address &address, Lanes mask) {
  Builder &b = address.first.builder();
  bool isUniform = address.lanes == 1 || (address.stride == 0 && !address.first.isVector());
  if (mask && !mask.isVector())
    return computeIf(
        mask, [&] { return load(address); }, zeros(address, isUniform ? 1 : address.lanes));
  if (isUniform && !mask)
    return loadRun(address, address.first, 1, {});
  if (!isUniform && !address.first.isVector()) {
    if (address.stride == 1)
      return loadRun(address, address.first, address.lanes, mask);
    if (std::abs(address.stride) <= kWidestShuffledStride)
      return loadAndPick(address, mask);
  }
  Lanes unread = zeros(address, address.lanes);
  Value pointers = pointerTo(address, address.positions().spread(address.lanes));
  return {b, LLVM::masked_gather::create(b, unread.value().getType(), pointers,
                                         mask ? mask : allLanes(address), unread.value(),
                                         alignmentOf(address))};
}

void store(const Address &address, Lanes value) {
  Builder &b = value.builder();
  if (address.stride != 0)
    value = value.spread(address.lanes);
  if (!value.isVector() || address.stride == 1)
    LLVM::StoreOp::create(b, value, pointerTo(address, address.first), alignmentOf(address));
  else
    LLVM::masked_scatter::create(b, value, pointerTo(address, address.positions()),
                                 allLanes(address), alignmentOf(address));
}

} // namespace dtc::codegen::cpu
