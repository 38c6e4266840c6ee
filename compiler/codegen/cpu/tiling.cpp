#include "compiler/codegen/cpu/tiling.h"

#include "compiler/codegen/cpu/memory.h"

using namespace mlir;

namespace dtc::codegen::cpu {
namespace {

/// Points times ops that take about as long as waking a thread.
constexpr int64_t kWorkPerGrain = 1 << 16;
constexpr int64_t kPointsPerTile = 1 << 11;
/// A row of up to this many registers is reduced as one vector, and so loaded and computed once.
constexpr int64_t kRegistersPerRow = 8;
constexpr int64_t kTilesPerScatter = 16;

using Varying = DenseMap<Value, uint64_t>;

/// Rough instructions for each point.
double costWith(VectorShape vector, kernel::LoopsOp kernel, const Varying &varying,
                int64_t registerLanes) {
  constexpr double kLaneByLane = 2, kFoldingLanes = 8;
  int64_t points = kernel.getSizes()[vector.loop] * vector.packed;
  size_t numParallel = kernel.getParallel().size();
  bool isSequential = vector.loop >= numParallel;
  uint64_t spanned = (vector.packed > 1 ? 3U : 1U) * (uint64_t{1} << vector.loop);
  double perVector = static_cast<double>(llvm::divideCeil(points, registerLanes)) / points;
  double perRow = 1.0 / graph::product(kernel.getSequential());

  auto costOf = [&](Operation &op) {
    auto load = dyn_cast<kernel::LoadOp>(op);
    if (!load && !isa<kernel::StoreOp>(op))
      return perVector;
    Spacing spacing = spacingOf(vector.offsetsOf(cast<kernel::Strided>(op).getStrides()));
    if (load && (varying.lookup(load.getShift()) & spanned))
      return kLaneByLane;
    if (spacing <= Spacing::Contiguous)
      return perVector;
    return load && spacing == Spacing::Near ? 3 * perVector : kLaneByLane;
  };
  double cost = 0;
  for (Operation &op : *kernel.getBody()) {
    uint64_t loops = varying.lookup(op.getNumResults() ? op.getResult(0) : op.getOperand(0));
    if (isa<kernel::ReduceOp>(op))
      cost += perVector + (isSequential ? kFoldingLanes * perRow : 0);
    else if (loops >> numParallel == 0)
      cost += perRow * (isSequential ? 1 : costOf(op));
    else
      cost += costOf(op);
  }
  return cost;
}

VectorShape shapeAlong(size_t loop, int64_t packed, kernel::LoopsOp kernel, int64_t registerLanes) {
  int64_t size = kernel.getSizes()[loop], widest = kRegistersPerRow * registerLanes / packed;
  bool isSequential = loop >= kernel.getParallel().size();
  if (isSequential && size <= widest)
    return {loop, size, packed};
  // Columns are reduced a few cache lines at a time.
  int64_t registers = !isSequential && !kernel.getSequential().empty() ? 4 : 2;
  int64_t fillsRegisters = registerLanes / std::gcd(registerLanes, packed);
  int64_t steps =
      llvm::alignTo(llvm::divideCeil(registers * registerLanes, packed), fillsRegisters);
  return {loop, std::min({steps, widest, size}), packed};
}

std::optional<VectorShape> chooseVector(kernel::LoopsOp kernel, int64_t registerLanes) {
  Varying varying = kernel.findVaryingLoops();
  size_t numParallel = kernel.getParallel().size();
  // A scatter adds vectors only to one row at a time.
  for (auto scatter : kernel.getOps<kernel::ScatterOp>()) {
    if (numParallel == 0 || (varying[scatter.getRow()] >> (numParallel - 1) & 1))
      return std::nullopt;
    return shapeAlong(numParallel - 1, 1, kernel, registerLanes);
  }
  std::optional<VectorShape> best;
  double least = 0;
  auto consider = [&](size_t loop, int64_t packed) {
    VectorShape shape = shapeAlong(loop, packed, kernel, registerLanes);
    double cost = costWith(shape, kernel, varying, registerLanes);
    if (!best || cost <= least)
      best = shape, least = cost;
  };
  graph::Dims sizes = kernel.getSizes();
  for (size_t loop = 0; loop < sizes.size(); ++loop) {
    if (loop + 1 < sizes.size() && loop + 1 != numParallel && sizes[loop + 1] < registerLanes)
      consider(loop, sizes[loop + 1]);
    consider(loop, 1);
  }
  return best;
}

} // namespace

graph::Dims VectorShape::offsetsOf(graph::DimsRef strides) const {
  graph::Dims offsets;
  for (int64_t step = 0; step < steps; ++step)
    for (int64_t inner = 0; inner < packed; ++inner)
      offsets.push_back(step * strides[loop] + (inner > 0 ? inner * strides[loop + 1] : 0));
  return offsets;
}

Tiling::Tiling(kernel::LoopsOp kernel, const Processor &processor) : tiles(kernel.getParallel()) {
  int64_t perItem = graph::product(kernel.getSequential());
  auto ops = static_cast<int64_t>(kernel.getBody()->getOperations().size());
  grain = llvm::divideCeil(kWorkPerGrain, perItem * ops);
  if (kernel.isFlat()) {
    vector = {.steps = 2 * processor.registerLanes()};
    grain = llvm::alignTo(grain, vector->steps);
    return;
  }

  vector = chooseVector(kernel, processor.registerLanes());
  if (!vector || vector->loop >= tiles.size())
    return;
  int64_t size = tiles[vector->loop];
  tileLength = vector->steps * llvm::divideCeil(kPointsPerTile, vector->lanes() * perItem);
  for (auto scatter : kernel.getOps<kernel::ScatterOp>()) {
    tileLength = size;
    slabs =
        std::clamp<int64_t>(kTilesPerScatter * size / graph::product(tiles), 1, scatter.getRows());
    grain = llvm::divideCeil(kWorkPerGrain, perItem * ops + scatter.getRows());
  }
  tiles[vector->loop] = llvm::divideCeil(size, tileLength);
  if (vector->packed > 1)
    tiles[vector->loop + 1] = 1;
  grain = std::max(grain, std::min(tileLength, size) * vector->packed / slabs);
}

} // namespace dtc::codegen::cpu
