// The cheapest set of edges that separates two nodes of a directed graph.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace dtc {

class FlowGraph {
public:
  using Node = size_t;
  static constexpr Node kSource = 0, kSink = 1;
  static constexpr double kUncuttable = std::numeric_limits<double>::infinity();

  Node addNode();
  /// Every path from the source to the sink must have an edge that can be cut.
  void addEdge(Node from, Node to, double cost);
  /// For each node, whether it lies on the sink's side. Of equal cuts, that side is the smallest.
  std::vector<bool> cut() &&;

private:
  struct Edge {
    Node to;
    double room;
  };

  /// How far each node is from the sink along edges with room, or -1.
  std::vector<int> distances() const;
  bool pushFlow(const std::vector<int> &distances, std::vector<size_t> &tried);

  /// Edge i ^ 1 is the reverse of edge i.
  std::vector<Edge> edges;
  std::vector<std::vector<size_t>> leaving = {{}, {}};
};

} // namespace dtc
