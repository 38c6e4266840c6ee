#include "frontends/torch/diagnosis.h"

#include "frontends/torch/forward_pass.h"
#include "support/error.h"

#include "llvm/ADT/MapVector.h"

#include <set>

namespace dtc::torch {
namespace {

/// How many of an op's uses the error names.
constexpr size_t kPlacesShown = 3;

/// Why the node cannot be built, to follow the op's name; nothing if it can.
std::optional<std::string> lackOf(const Graph &graph, const Node &node,
                                  const OperatorTable &table) {
  if (!ForwardPass::isRegion(node) && !table.find(graph, node))
    return involvesComplexTensors(graph, node) ? " of complex tensors" : "";
  if (graph.gives(node, [](const TensorMeta &meta) { return !meta.dtype; }))
    return " of quantised or sparse tensors";
  for (const Node::Input &input : node.inputs)
    for (const Argument *leaf : input.argument.leaves())
      if (const auto *unsupported = leaf->as<Argument::Unsupported>())
        return fmt::format(" with an argument '{}' of kind {}", input.name, unsupported->kind);
  return std::nullopt;
}

/// Places by op, both in the order of the program.
class Findings {
public:
  void add(const std::string &op, const Node &node) {
    std::vector<std::string> &known = places[op];
    if (!llvm::is_contained(known, node.place()))
      known.push_back(node.place());
  }

  std::string describe(std::string_view heading) const {
    std::string text = places.empty() ? "" : fmt::format("\n{}:", heading);
    for (const auto &[op, uses] : places) {
      for (const std::string &place : llvm::ArrayRef(uses).take_front(kPlacesShown))
        text += fmt::format("\n  {} at {}", op, place);
      if (uses.size() > kPlacesShown)
        text += fmt::format(", and at {} more places", uses.size() - kPlacesShown);
    }
    return text;
  }

private:
  llvm::MapVector<std::string, std::vector<std::string>, std::map<std::string, unsigned>> places;
};

} // namespace

void requireSupported(const Archive &archive, const OperatorTable &table) {
  Findings missing, dynamic;
  for (auto [graph, node] : archive.program.graph.allNodes()) {
    // Only the op at which such a shape arises is worth naming.
    auto dependsOnData = [](const TensorMeta &meta) { return meta.dependsOnData(); };
    if (!ForwardPass::isRegion(*node) && graph->gives(*node, dependsOnData) &&
        !graph->takes(*node, dependsOnData))
      dynamic.add(node->target(), *node);
    else if (std::optional<std::string> lack = lackOf(*graph, *node, table))
      missing.add(node->target() + *lack, *node);
  }
  std::string findings =
      missing.describe("these ops are not supported; rewrite them with those of "
                       "docs/pytorch-ops.md") +
      dynamic.describe("these ops give data-dependent shapes, and dtc plans all memory before it "
                       "sees the data; keep the whole tensor and mask it, with torch.where or "
                       "ignore_index");
  if (!findings.empty())
    throw InputError("{}: {}", archive.path, findings.substr(1));
}

void requireSameInBothModes(const Archive &archive) {
  for (auto [graph, node] : archive.program.graph.allNodes())
    if (node->choosesByMode)
      throw InputError("{}: {}: this depends on self.training, and the archive has the graph of "
                       "only one mode, so it cannot be evaluated; export with dtc_torch.export, or "
                       "name an export of model.eval() as model.eval_source",
                       archive.path, node->place());
}

bool seemsFromAutogradFunction(const Node &node) {
  // Autograd takes `x.view_as(x)` when a function or a backward hook returns its input.
  if (node.name == "view_as" && node.inputs.size() == 2) {
    const auto *self = node.inputs[0].argument.as<Argument::Reference>();
    const auto *other = node.inputs[1].argument.as<Argument::Reference>();
    if (self && other && self->name == other->name)
      return true;
  }
  // Copies and steps are the ops that people give another gradient.
  static const std::set<std::string> kTelling = {"alias", "ceil",  "clone", "floor", "ge",
                                                 "gt",    "round", "sign",  "trunc"};
  return node.inFunction == InFunction::Perhaps ? kTelling.contains(node.name)
                                                : node.inFunction != InFunction::No;
}

std::string guessWhereGradientsEnd(const Program &program) {
  auto isEmpty = [](const TensorMeta &meta) { return meta.isEmpty(); };
  // Hugging Face's caches start with an empty tensor, which takes nothing from the model.
  auto hasElements = [](const TensorMeta &meta) { return !meta.isEmpty(); };
  for (auto [graph, node] : program.graph.allNodes())
    if (graph->gives(*node, isEmpty) && graph->takes(*node, hasElements))
      return fmt::format("the result of {} at {} has no elements", node->target(), node->place());
  return "if the model uses checkpoint(use_reentrant=True), which exports as no_grad, turn it off "
         "and set memory.recompute";
}

bool looksExportedInEvalMode(const Program &program) {
  bool anyOff = false;
  for (auto [graph, node] : program.graph.allNodes()) {
    const Argument *flag = node->find(node->name == "batch_norm" ? "training" : "train");
    if (flag == nullptr || flag->as<bool>() == nullptr)
      continue;
    // Standardised weights are a batch norm that is always in training mode, and has no statistics.
    const Argument *statistics = node->find("running_mean");
    if (statistics != nullptr && statistics->as<std::monostate>() != nullptr)
      continue;
    if (*flag->as<bool>())
      return false;
    anyOff = true;
  }
  return anyOff;
}

const Node *findLastingRandomness(const Program &program, const OperatorTable &table) {
  for (auto [graph, node] : program.graph.allNodes())
    if (std::optional<Operator> op = table.find(*graph, *node); op && op->isRandom())
      return node;
  return nullptr;
}

} // namespace dtc::torch
