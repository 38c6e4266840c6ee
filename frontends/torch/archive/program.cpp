#include "frontends/torch/archive/program.h"

#include <algorithm>
#include <fmt/core.h>
#include <numeric>
#include <set>

namespace dtc::torch {
namespace {

/// Sizes and strides, with the dimensions that follow each other in memory merged.
std::vector<std::pair<uint64_t, uint64_t>> runsOf(const TensorMeta &meta) {
  std::vector<std::pair<uint64_t, uint64_t>> runs;
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim) {
    const uint64_t size = meta.sizes[dim].value, stride = meta.strides[dim].value;
    if (size == 1)
      continue;
    if (!runs.empty() && runs.back().second == size * stride)
      runs.back() = {runs.back().first * size, stride};
    else
      runs.emplace_back(size, stride);
  }
  return runs;
}

bool hasEffect(const Node &node) {
  return node.isInPlace() || node.library == "higher_order" || node.name == "_assert_async" ||
         node.find("running_mean") != nullptr || node.find("out") != nullptr;
}

} // namespace

std::string Extent::symbol() const {
  constexpr std::string_view kStart = "Symbol('";
  if (!expression.starts_with(kStart))
    return {};
  return expression.substr(kStart.size(), expression.find('\'', kStart.size()) - kStart.size());
}

bool TensorMeta::isEmpty() const {
  return std::ranges::any_of(sizes,
                             [](const Extent &size) { return size.isFixed() && size.value == 0; });
}

bool TensorMeta::dependsOnData() const {
  return std::ranges::any_of(sizes, [](const Extent &size) {
    return size.expression.find("Symbol('u") != std::string::npos;
  });
}

std::vector<int64_t> TensorMeta::shape() const {
  std::vector<int64_t> result(sizes.size());
  std::ranges::transform(sizes, result.begin(), &Extent::value);
  return result;
}

bool TensorMeta::hasLayoutOf(const TensorMeta &other) const {
  return dtype == other.dtype && offset.value == other.offset.value &&
         runsOf(*this) == runsOf(other);
}

std::optional<std::vector<int64_t>> TensorMeta::memoryOrder() const {
  std::vector<int64_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](int64_t dim) { return std::pair(strides[dim].value, -dim); });
  TensorMeta sorted;
  for (int64_t dim : order) {
    sorted.sizes.push_back(sizes[dim]);
    sorted.strides.push_back(strides[dim]);
  }
  const auto runs = runsOf(sorted);
  if (offset.value != 0 || runs.size() > 1 || (runs.size() == 1 && runs[0].second != 1))
    return std::nullopt;
  return order;
}

std::vector<const Argument *> Argument::leaves() const {
  const auto *items = as<List>();
  if (items == nullptr)
    return {this};
  std::vector<const Argument *> result;
  for (const Argument &item : *items)
    std::ranges::copy(item.leaves(), std::back_inserter(result));
  return result;
}

const Argument *Node::find(std::string_view input) const {
  const auto found = std::ranges::find(inputs, input, &Input::name);
  return found == inputs.end() ? nullptr : &found->argument;
}

bool Node::isInPlace() const {
  if (library != "aten")
    return false;
  return name.starts_with("__") ? name.starts_with("__i") : name.ends_with('_');
}

std::string Node::target() const {
  const bool isPlain = overload.empty() || overload == "default";
  return fmt::format("{}.{}{}{}", library, name, isPlain ? "" : ".", isPlain ? "" : overload);
}

std::string Node::place() const {
  const std::string source = file.empty() ? "" : fmt::format("{}:{}, ", file, line);
  if (modules.empty())
    return source + "in the model";
  const ModuleCall &module = modules.back();
  if (module.path.empty())
    return fmt::format("{}in the model ({})", source, module.className);
  return fmt::format("{}in module '{}' ({})", source, module.path, module.className);
}

const TensorMeta *Graph::metaOf(const Argument &argument) const {
  const auto *reference = argument.as<Argument::Reference>();
  const auto found = reference != nullptr ? tensors.find(reference->name) : tensors.end();
  return found == tensors.end() ? nullptr : &found->second;
}

std::vector<std::pair<const Graph *, const Node *>> Graph::allNodes() const {
  std::vector<std::pair<const Graph *, const Node *>> result;
  for (const Node &node : nodes) {
    result.emplace_back(this, &node);
    for (const Node::Input &input : node.inputs)
      if (const auto *inner = input.argument.as<std::shared_ptr<Graph>>())
        std::ranges::copy((*inner)->allNodes(), std::back_inserter(result));
  }
  return result;
}

bool Graph::any(const Argument &argument, Property property) const {
  return std::ranges::any_of(argument.leaves(), [&](const Argument *leaf) {
    const TensorMeta *meta = metaOf(*leaf);
    return meta != nullptr && property(*meta);
  });
}

bool Graph::takes(const Node &node, Property property) const {
  return std::ranges::any_of(
      node.inputs, [&](const Node::Input &input) { return any(input.argument, property); });
}

bool Graph::gives(const Node &node, Property property) const {
  return std::ranges::any_of(node.outputs,
                             [&](const Argument &output) { return any(output, property); });
}

void Graph::removeUnusedNodes() {
  std::set<std::string> used;
  const auto use = [&](const Argument &argument) {
    for (const Argument *leaf : argument.leaves())
      if (const auto *reference = leaf->as<Argument::Reference>())
        used.insert(reference->name);
  };
  const auto isUsed = [&](const Argument &argument) {
    return std::ranges::any_of(argument.leaves(), [&](const Argument *leaf) {
      const auto *reference = leaf->as<Argument::Reference>();
      return reference != nullptr && used.contains(reference->name);
    });
  };

  std::ranges::for_each(outputs, use);
  std::vector<Node> kept;
  std::ranges::reverse(nodes);
  for (Node &node : nodes) {
    if (!hasEffect(node) && std::ranges::none_of(node.outputs, isUsed))
      continue;
    for (const Node::Input &input : node.inputs) {
      use(input.argument);
      if (const auto *inner = input.argument.as<std::shared_ptr<Graph>>())
        (*inner)->removeUnusedNodes();
    }
    for (Argument &output : node.outputs)
      if (node.outputs.size() > 1 && output.as<Argument::Reference>() != nullptr && !isUsed(output))
        output = {};
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  nodes = std::move(kept);
}

} // namespace dtc::torch
