#include "frontends/torch/archive/dropped_assignment.h"

#include <algorithm>
#include <set>

namespace dtc::torch {
namespace {

/// The ops in which the new value of a running statistic, a counter or a queue ends.
const std::set<std::string> kUpdates = {"add", "cat", "lerp", "maximum", "minimum", "sub", "where"};
const std::set<std::string> kCopies = {"clone", "detach"};

/// A value that could be assigned to the buffer from which it is computed.
struct Candidate {
  std::string buffer;
  const TensorMeta *meta = nullptr;
  bool isUpdated = false;
};
/// By the value's name in its graph.
using Candidates = std::map<std::string, Candidate>;

std::string nameOf(const Argument &argument) {
  const auto *reference = argument.as<Argument::Reference>();
  return reference != nullptr ? reference->name : "";
}

std::set<std::string> usedIn(const Graph &graph) {
  std::set<std::string> used;
  for (const Argument &output : graph.outputs)
    used.insert(nameOf(output));
  for (const Node &node : graph.nodes)
    for (const Node::Input &input : node.inputs)
      for (const Argument *leaf : input.argument.leaves())
        used.insert(nameOf(*leaf));
  return used;
}

std::optional<Program::DroppedAssignment> search(const Graph &graph, Candidates candidates) {
  const std::set<std::string> used = usedIn(graph);
  for (const Node &node : graph.nodes) {
    if (node.name == "wrap_with_set_grad_enabled" && node.inputs.size() >= 2) {
      const auto *inner = node.inputs[1].argument.as<std::shared_ptr<Graph>>();
      if (inner == nullptr || (*inner)->inputs.size() + 2 != node.inputs.size())
        continue;
      Candidates passed;
      for (size_t i = 0; i < (*inner)->inputs.size(); ++i)
        if (auto found = candidates.find(nameOf(node.inputs[i + 2].argument));
            found != candidates.end())
          passed[nameOf((*inner)->inputs[i])] = found->second;
      if (auto dropped = search(**inner, passed))
        return dropped;
      continue;
    }
    const TensorMeta *meta = node.outputs.size() == 1 ? graph.metaOf(node.outputs[0]) : nullptr;
    if (meta == nullptr || node.isInPlace())
      continue;
    for (const Node::Input &input : node.inputs)
      for (const Argument *leaf : input.argument.leaves()) {
        const auto found = candidates.find(nameOf(*leaf));
        if (found == candidates.end())
          continue;
        Candidate next = found->second;
        if (meta->dtype != next.meta->dtype || meta->shape() != next.meta->shape())
          continue;
        next.isUpdated =
            kUpdates.contains(node.name) || (next.isUpdated && kCopies.contains(node.name));
        if (next.isUpdated && !used.contains(nameOf(node.outputs[0])))
          return Program::DroppedAssignment{next.buffer, node.place()};
        candidates.emplace(nameOf(node.outputs[0]), next);
      }
  }
  return std::nullopt;
}

} // namespace

std::optional<Program::DroppedAssignment> findDroppedAssignment(const Program &program) {
  Candidates buffers;
  for (const Program::Input &input : program.inputs)
    if (input.kind == Program::Kind::Buffer && input.name.find('.') != std::string::npos)
      buffers[input.value] = {.buffer = input.name, .meta = &program.graph.tensors.at(input.value)};
  return search(program.graph, buffers);
}

} // namespace dtc::torch
