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

/// Rough instructions for each point, if `loop` is the one that runs in vectors.
double costAlong(size_t loop, kernel::LoopsOp kernel, const DenseMap<Value, uint64_t> &varying,
                 int64_t registerLanes) {
  int64_t size = kernel.getSizes()[loop];
  size_t numParallel = kernel.getParallel().size();
  double perVector =
      static_cast<double>(llvm::divideCeil(size, registerLanes)) / static_cast<double>(size);
  double perRow = 1 / static_cast<double>(graph::product(kernel.getSequential()));
  double cost = 0;
  for (Operation &op : *kernel.getBody()) {
    auto access = dyn_cast<kernel::Strided>(op);
    auto load = dyn_cast<kernel::LoadOp>(op);
    int64_t stride = load || isa<kernel::StoreOp>(op) ? std::abs(access.getStrides()[loop]) : 0;
    bool isLaneByLane = stride > (load ? kWidestShuffledStride : 1) ||
                        (load && (varying.lookup(load.getShift()) >> loop & 1));
    uint64_t loops = varying.lookup(op.getNumResults() ? op.getResult(0) : op.getOperand(0));
    double each = isLaneByLane ? 2 : perVector * static_cast<double>(std::max<int64_t>(stride, 1));
    if (isa<kernel::ReduceOp>(op))
      cost += perVector + (loop >= numParallel ? 8 * perRow : 0);
    else if (loops >> numParallel == 0)
      cost += perRow * (loop >= numParallel ? 1 : each);
    else
      cost += each;
  }
  return cost;
}

std::optional<size_t> chooseVectorLoop(kernel::LoopsOp kernel, const Processor &processor) {
  DenseMap<Value, uint64_t> varying = kernel.findVaryingLoops();
  // A scatter adds vectors only to one row at a time.
  for (auto scatter : kernel.getOps<kernel::ScatterOp>()) {
    size_t last = kernel.getParallel().size() - 1;
    bool isAlongRow = !kernel.getParallel().empty() && !(varying[scatter.getRow()] >> last & 1);
    return isAlongRow ? std::optional(last) : std::nullopt;
  }
  std::optional<size_t> best;
  double least = 0;
  for (size_t loop = 0; loop < kernel.getSizes().size(); ++loop) {
    double cost = costAlong(loop, kernel, varying, processor.registerLanes());
    if (!best || cost <= least)
      best = loop, least = cost;
  }
  return best;
}

} // namespace

Tiling::Tiling(kernel::LoopsOp kernel, const Processor &processor)
    : lanes(2 * processor.registerLanes()), tiles(kernel.getParallel()) {
  int64_t steps = graph::product(kernel.getSequential());
  auto ops = static_cast<int64_t>(kernel.getBody()->getOperations().size());
  grain = llvm::divideCeil(kWorkPerGrain, steps * ops);
  if (kernel.isFlat()) {
    vectorLoop = 0;
    grain = static_cast<int64_t>(llvm::alignTo(grain, lanes));
    return;
  }

  vectorLoop = chooseVectorLoop(kernel, processor);
  if (!vectorLoop)
    return;
  int64_t size = kernel.getSizes()[*vectorLoop];
  if (*vectorLoop >= tiles.size()) {
    lanes = size <= kRegistersPerRow * processor.registerLanes() ? size : lanes;
    return;
  }
  if (steps > 1 && size >= 2 * lanes)
    lanes *= 2;
  lanes = std::min(lanes, size);
  tileLength = lanes * llvm::divideCeil(kPointsPerTile, lanes * steps);
  for (auto scatter : kernel.getOps<kernel::ScatterOp>()) {
    tileLength = size;
    slabs =
        std::clamp<int64_t>(kTilesPerScatter * size / graph::product(tiles), 1, scatter.getRows());
    grain = llvm::divideCeil(kWorkPerGrain, steps * ops + scatter.getRows());
  }
  tiles[*vectorLoop] = llvm::divideCeil(size, tileLength);
  grain = std::max(grain, std::min(tileLength, size) / slabs);
}

} // namespace dtc::codegen::cpu
