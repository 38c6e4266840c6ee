// The choice is a minimum cut, as in PyTorch's partitioner. Each op is a node and so is each
// result. What lies on the sink's side exists in the backward pass. An op there is recomputed, and
// pays for the edge from the source. A result there whose op is not is kept, and pays for the edge
// from its op.
//
// Say that the backward pass needs h = dot(x, w) and a = gelu(h), of 4,000 bytes each. Keeping both
// costs 8,000. Keeping h and recomputing a costs 4,000 + 125. Recomputing both costs 125 and the
// product's FLOPs, counted in bytes at the rate that the level sets. The cheapest of these is cut.
#include "compiler/remat/recompute_choice.h"

#include "compiler/analysis/op_cost.h"
#include "compiler/remat/min_cut.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

double flopsOf(Operation *op) { return static_cast<double>(cast<Costed>(op).getFlops()); }

/// Just enough that nothing is recomputed for no gain, and that a dropout mask is rather kept.
double costOfCheap(Operation *op) {
  constexpr double kPerElement = 0.125, kPerRandomNumber = 2;
  if (isa<ArgumentOp, ScanOp>(op))
    return FlowGraph::kUncuttable;
  if (isFree(op))
    return 0;
  auto map = dyn_cast<MapOp>(op);
  return static_cast<double>(typeOf(op->getResult(0)).getNumElements()) *
         (map && map.getFunction() == Function::Philox ? kPerRandomNumber : kPerElement);
}

/// `flopsPerByte` is what a byte is worth.
} // namespace

SmallVector<Operation *> chooseRecomputed(ArrayRef<Operation *> ops, double flopsPerByte,
                                          function_ref<bool(Operation *)> isBackward) {
  FlowGraph graph;
  DenseMap<Operation *, FlowGraph::Node> nodes;
  for (Operation *op : ops)
    nodes[op] = graph.addNode();
  for (Operation *op : ops) {
    graph.addEdge(FlowGraph::kSource, nodes[op],
                  !isCostly(op)      ? costOfCheap(op)
                  : flopsPerByte > 0 ? flopsOf(op) / flopsPerByte
                                     : FlowGraph::kUncuttable);
    for (Value result : op->getResults()) {
      FlowGraph::Node value = graph.addNode();
      graph.addEdge(nodes[op], value, static_cast<double>(bytesOf(result)));
      for (Operation *user : result.getUsers()) {
        if (isBackward(user))
          graph.addEdge(value, FlowGraph::kSink, FlowGraph::kUncuttable);
        else if (nodes.contains(user))
          graph.addEdge(value, nodes.at(user), FlowGraph::kUncuttable);
      }
    }
  }
  std::vector<bool> isThere = std::move(graph).cut();
  return llvm::filter_to_vector(ops, [&](Operation *op) -> bool { return isThere[nodes[op]]; });
}

RecomputeCosts::RecomputeCosts(SmallVector<ArrayRef<Operation *>> all, double level)
    : candidates(std::move(all)), level(level) {
  double least = FlowGraph::kUncuttable, most = 0;
  for (ArrayRef<Operation *> ops : candidates) {
    for (Operation *op : llvm::make_filter_range(ops, isCostly)) {
      const double perByte = flopsOf(op) / static_cast<double>(bytesOf(op->getResult(0)));
      least = std::min(least, perByte);
      most = std::max(most, perByte);
    }
  }
  // A product may save less than its result, or only together with others.
  constexpr double kMargin = 4;
  if (level > 0 && most > 0)
    flopsPerByte = least * std::pow(kMargin * most / least, level);
}

SmallVector<Operation *> RecomputeCosts::choose(size_t segment) const {
  if (level >= 1)
    return llvm::to_vector(candidates[segment]);
  // The rate halves from the first segment to the last, so that equal blocks change one by one.
  const double depth = static_cast<double>(segment) / static_cast<double>(candidates.size());
  return chooseRecomputed(candidates[segment], flopsPerByte * std::exp2(-depth),
                          [](Operation *user) { return phaseOf(user) == Phase::Backward; });
}

} // namespace dtc
