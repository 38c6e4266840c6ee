// Dinic's algorithm: push flow along shortest paths until none is left.
#include "compiler/remat/min_cut.h"

#include <algorithm>

namespace dtc {

FlowGraph::Node FlowGraph::addNode() {
  leaving.emplace_back();
  return leaving.size() - 1;
}

void FlowGraph::addEdge(Node from, Node to, double cost) {
  leaving[from].push_back(edges.size());
  edges.push_back({to, cost});
  leaving[to].push_back(edges.size());
  edges.push_back({from, 0});
}

std::vector<int> FlowGraph::distances() const {
  std::vector<int> result(leaving.size(), -1);
  std::vector<Node> queue = {kSink};
  result[kSink] = 0;
  for (size_t i = 0; i < queue.size(); ++i) {
    for (size_t edge : leaving[queue[i]]) {
      if (Node other = edges[edge].to; edges[edge ^ 1].room > 0 && result[other] < 0) {
        result[other] = result[queue[i]] + 1;
        queue.push_back(other);
      }
    }
  }
  return result;
}

/// `tried` counts, for each node, the edges that are known to lead nowhere.
bool FlowGraph::pushFlow(const std::vector<int> &distances, std::vector<size_t> &tried) {
  std::vector<size_t> path;
  for (Node node = kSource; node != kSink;) {
    if (tried[node] == leaving[node].size()) {
      if (path.empty())
        return false;
      node = edges[path.back() ^ 1].to;
      path.pop_back();
      ++tried[node];
    } else if (size_t edge = leaving[node][tried[node]];
               edges[edge].room > 0 && distances[edges[edge].to] == distances[node] - 1) {
      path.push_back(edge);
      node = edges[edge].to;
    } else {
      ++tried[node];
    }
  }
  double flow = kUncuttable;
  for (size_t edge : path)
    flow = std::min(flow, edges[edge].room);
  for (size_t edge : path) {
    edges[edge].room -= flow;
    edges[edge ^ 1].room += flow;
  }
  return true;
}

std::vector<bool> FlowGraph::cut() && {
  std::vector<int> toSink = distances();
  for (; toSink[kSource] >= 0; toSink = distances()) {
    std::vector<size_t> tried(leaving.size());
    while (pushFlow(toSink, tried)) {
    }
  }
  std::vector<bool> sides;
  sides.reserve(toSink.size());
  for (int distance : toSink)
    sides.push_back(distance >= 0);
  return sides;
}

} // namespace dtc
