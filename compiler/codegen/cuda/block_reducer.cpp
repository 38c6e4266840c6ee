#include "compiler/codegen/cuda/block_reducer.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/threads.h"

using namespace mlir;

namespace dtc::codegen::cuda {
namespace {

constexpr int64_t kMostSharedBytes = 16 << 10, kAlignment = 16, kWidestElement = 8;

} // namespace

Lanes combineAll(graph::Reduction reduction, ArrayRef<Lanes> terms) {
  if (terms.size() == 1)
    return terms.front();
  Lanes first = combineAll(reduction, terms.take_front(terms.size() / 2));
  return combine(reduction, first, combineAll(reduction, terms.drop_front(terms.size() / 2)));
}

void BlockReducer::reduce(MutableArrayRef<Part> parts, Peers peers, bool isForAll) {
  const int64_t span = peers.spacing * peers.count;
  for (int64_t bit = peers.spacing; bit < std::min(span, kWarp); bit *= 2)
    for (Part &part : parts)
      part.value = combine(part.reduction, part.value, exchange(part.value, bit));
  if (span <= std::max(peers.spacing, kWarp))
    return;
  const size_t atOnce = kMostSharedBytes / (kWidestElement * threads);
  for (size_t first = 0; first < parts.size(); first += atOnce)
    reduceOverWarps(parts.drop_front(first).take_front(atOnce), peers, isForAll);
}

void BlockReducer::release() {
  if (std::exchange(used, 0) > 0)
    barrier(b);
}

void BlockReducer::reduceOverWarps(MutableArrayRef<Part> parts, Peers peers, bool isForAll) {
  const int64_t spacing = peers.spacing;
  // Peers whose numbers differ by less than this agree already, and share a slot.
  const int64_t agreeing = std::max(spacing, kWarp), slots = threads / agreeing * spacing;
  auto storedTypeOf = [](const Part &part) { return memoryTypeOf(part.value.elementType()); };
  graph::Dims starts = {0};
  for (const Part &part : parts)
    starts.push_back(
        starts.back() +
        llvm::alignTo(slots * storedTypeOf(part).getIntOrFloatBitWidth() / 8, kAlignment));
  Value shared = takeSharedMemory(starts.back());
  auto slotOf = [&](Lanes owner) {
    return (owner >> llvm::Log2_64(agreeing)) * spacing + (owner & (spacing - 1));
  };
  auto addressOf = [&](size_t part, Lanes slot) -> Value {
    Type stored = storedTypeOf(parts[part]);
    const int64_t first = starts[part] * 8 / stored.getIntOrFloatBitWidth();
    return LLVM::GEPOp::create(b, shared.getType(), stored, shared, (slot + first).value());
  };
  points.runIf((thread & (agreeing - spacing)) == 0, [&] {
    for (auto [i, part] : llvm::enumerate(parts))
      LLVM::StoreOp::create(b, encode(part.value, part.value.elementType(), points.instructions),
                            addressOf(i, slotOf(thread)));
  });
  barrier(b);
  Lanes firstSlot = slotOf(thread - peers.rankOf(thread) * spacing);
  for (size_t i = 0; i < parts.size(); ++i) {
    Part &part = parts[i];
    auto gather = [&] {
      SmallVector<Lanes> terms;
      for (int64_t slot = 0; slot < spacing * peers.count / agreeing; ++slot) {
        Value term =
            LLVM::LoadOp::create(b, storedTypeOf(part), addressOf(i, firstSlot + slot * spacing));
        terms.push_back(decode({b, term}, part.value.elementType(), points.instructions));
      }
      return combineAll(part.reduction, terms);
    };
    // The branch also saves registers. Without it LLVM moves the additions to the store of their
    // total, and holds all the terms until then.
    part.value = isForAll ? gather() : computeIf(peers.rankOf(thread) == 0, gather, part.value);
  }
}

Value BlockReducer::takeSharedMemory(int64_t bytes) {
  if (used + bytes > kMostSharedBytes)
    release();
  const int64_t start = used;
  used += bytes;
  size = std::max(size, used);
  auto type = LLVM::LLVMArrayType::get(b.getI8Type(), size);
  if (!memory) {
    auto function = b.getBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>();
    Builder before(b.getLoc(), function);
    memory = LLVM::GlobalOp::create(before, type, /*isConstant=*/false, LLVM::Linkage::Internal,
                                    (function.getName() + "_shared").str(), Attribute(), kAlignment,
                                    kSharedMemory);
  }
  memory.setGlobalType(type);
  Value base = LLVM::AddressOfOp::create(b, memory);
  return LLVM::GEPOp::create(b, base.getType(), b.getI8Type(), base,
                             LLVM::GEPArg(static_cast<int32_t>(start)));
}

} // namespace dtc::codegen::cuda
