// Each element of the result belongs to one thread, which starts it and then adds to it in order:
// there are no atomics. A warp finds the points that fall in its rows by testing 32 at a time.
#include "compiler/codegen/cuda/scatter.h"

#include "compiler/codegen/common/elements.h"
#include "compiler/codegen/cuda/threads.h"

using namespace mlir;

namespace dtc::codegen::cuda {

void runScatter(kernel::ScatterOp scatter, const Mapping &mapping, Points &points, Lanes block) {
  Type indexType = block.elementType();
  Lanes thread = block * mapping.threads() + convert(threadIndex(block.builder()), indexType);
  Lanes lane = thread & (kWarp - 1), warp = thread >> llvm::Log2_64(kWarp);
  Lanes slab = warp & (mapping.slabs - 1), group = warp >> llvm::Log2_64(mapping.slabs);
  auto groups = static_cast<int64_t>(
      llvm::divideCeil(mapping.blocks * mapping.threads(), kWarp * mapping.slabs));

  // A thread owns the rows that leave `firstRow` when divided by `period`.
  int64_t laneRows = mapping.hasColumns ? 1 : kWarp, period = mapping.slabs * laneRows;
  Lanes firstRow = slab * laneRows + (lane & (laneRows - 1));
  Point item = mapping.hasColumns ? points.enter(points.origin(), mapping.parallel,
                                                 group * kWarp + lane, groups * kWarp)
                                  : points.enter(points.origin(), mapping.parallel, group, groups);
  points.runIf(both(points.needsStart(scatter), Points::isInside(item)), [&] {
    points.repeat(
        firstRow, points.index(scatter.getRows()), period, {},
        [&](Lanes row, const Carried &none) { return points.startRow(scatter, item, row), none; });
  });

  int64_t steps = mapping.sequential.patches();
  auto rowAt = [&](const Point &point) {
    return convert(points.get(scatter.getRow(), point), indexType);
  };
  auto add = [&](Lanes step) {
    Point point = points.enter(item, mapping.sequential, step, steps);
    Lanes row = rowAt(point);
    points.runIf(both((row & (period - 1)) == firstRow, Points::isInside(item)),
                 [&] { points.addToRow(scatter, point, row); });
  };
  points.repeat(points.index(0), points.index(steps), kWarp, {}, [&](Lanes start, Carried none) {
    Lanes step = start + lane;
    Point point = points.enter(item, mapping.sequential, step,
                               static_cast<int64_t>(llvm::alignTo(steps, kWarp)));
    Lanes isInSlab = (rowAt(point) & (period - laneRows)) == slab * laneRows;
    points.forEachBit(ballot(isInSlab & (step < steps)),
                      [&](Lanes bit) { add(start + convert(bit, indexType)); });
    return none;
  });
}

} // namespace dtc::codegen::cuda
