// The choice is a minimum cut. Each op is a node and so is each result; what lies on the sink's
// side is there for the backward pass. An op there is recomputed, and pays for the edge from the
// source. A result there whose op is not is kept, and pays for the edge from its op. Costs are in
// bytes.
#include "compiler/remat/recompute_choice.h"

#include "compiler/remat/min_cut.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

double flopsOf(Operation *op) { return static_cast<double>(cast<Costed>(op).getFlops()); }

/// Just enough that nothing is recomputed for no gain, and that a dropout mask is rather kept.
double costOfCheap(Operation *op) {
  constexpr double kPerElement = 0.125, kPerRandomNumber = 2;
  if (isa<View, IotaOp>(op) || isWidening(op))
    return 0;
  auto map = dyn_cast<MapOp>(op);
  return static_cast<double>(typeOf(op->getResult(0)).getNumElements()) *
         (map && map.getFunction() == Function::Philox ? kPerRandomNumber : kPerElement);
}

/// `flopsPerByte` is what a byte is worth.
void chooseIn(ArrayRef<Operation *> ops, double flopsPerByte, DenseSet<Operation *> &chosen) {
  FlowGraph graph;
  DenseMap<Operation *, FlowGraph::Node> nodes;
  for (Operation *op : ops)
    nodes[op] = graph.addNode();
  for (Operation *op : ops) {
    graph.addEdge(FlowGraph::kSource, nodes[op],
                  !isProduct(op)     ? costOfCheap(op)
                  : flopsPerByte > 0 ? flopsOf(op) / flopsPerByte
                                     : FlowGraph::kUncuttable);
    for (Value result : op->getResults()) {
      FlowGraph::Node value = graph.addNode();
      graph.addEdge(nodes[op], value, static_cast<double>(bytesOf(result)));
      for (Operation *user : result.getUsers()) {
        if (phaseOf(user) == Phase::Backward)
          graph.addEdge(value, FlowGraph::kSink, FlowGraph::kUncuttable);
        else if (nodes.contains(user))
          graph.addEdge(value, nodes.at(user), FlowGraph::kUncuttable);
      }
    }
  }
  std::vector<bool> isThere = std::move(graph).cut();
  for (Operation *op : ops)
    if (isThere[nodes[op]])
      chosen.insert(op);
}

} // namespace

DenseSet<Operation *> chooseByCost(ArrayRef<Operation *> candidates, const Segments &segments,
                                   double level) {
  if (level >= 1)
    return {candidates.begin(), candidates.end()};
  llvm::MapVector<int64_t, SmallVector<Operation *>> groups;
  double least = FlowGraph::kUncuttable, most = 0;
  for (Operation *op : candidates) {
    groups[segments.lookup(op)].push_back(op);
    if (isProduct(op)) {
      double perByte = flopsOf(op) / static_cast<double>(bytesOf(op->getResult(0)));
      least = std::min(least, perByte);
      most = std::max(most, perByte);
    }
  }
  // A product may save less than its result, or only together with others.
  constexpr double kMargin = 4;
  double worth = level > 0 && most > 0 ? least * std::pow(kMargin * most / least, level) : 0;
  DenseSet<Operation *> chosen;
  // Equal blocks change one by one, over a factor of two.
  for (auto [index, ops] : llvm::enumerate(llvm::make_second_range(groups)))
    chooseIn(ops,
             worth * std::exp2(-static_cast<double>(index) / static_cast<double>(groups.size())),
             chosen);
  return chosen;
}

} // namespace dtc
