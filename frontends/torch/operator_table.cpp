#include "frontends/torch/operator_table.h"

#include <fmt/core.h>
#include <set>

using llvm::StringRef;

namespace dtc::torch {
namespace {

/// The name under which the table holds the op, or its functional form if it has none of its own.
std::string tableName(const Node &node) {
  StringRef name = StringRef(node.name).ltrim('_');
  // Python's arithmetic on sizes.
  if (node.library == "_operator" || node.library == "math" || node.library == "torch")
    return name.starts_with("sym_") ? name.str() : "sym_" + name.rtrim('_').str();
  if (node.library != "aten")
    return fmt::format("{}_{}", node.library, name.str());
  if (!node.name.starts_with("__"))
    return name.str();
  // __and__, __ilshift__ and the like.
  name = name.rtrim('_').drop_front(node.isInPlace() ? 1 : 0);
  return "bitwise_" + (name == "lshift"   ? "left_shift"
                       : name == "rshift" ? "right_shift"
                                          : name.str());
}

/// Some views are copies when the strides or the type leave PyTorch no choice.
bool isCopy(const Graph &graph, const Node &node) {
  static const std::set<std::string> kMayCopy = {"contiguous", "flatten", "ravel",  "reshape",
                                                 "reshape_as", "to",      "type_as"};
  if (!kMayCopy.contains(node.name) || node.inputs.empty() || node.outputs.empty())
    return false;
  const Argument *copy = node.find("copy");
  if (copy != nullptr && copy->as<bool>() != nullptr && *copy->as<bool>())
    return true;
  const TensorMeta *input = graph.metaOf(node.inputs[0].argument);
  const TensorMeta *output = graph.metaOf(node.outputs[0]);
  return input == nullptr || output == nullptr || !input->hasLayoutOf(*output);
}

/// Whether the node and the next are `bernoulli_(p).div_(p)`, a dropout mask written out by hand.
bool isDropoutMask(const Graph &graph, const Node &node) {
  if (node.name != "bernoulli_" || &node == &graph.nodes.back() || node.outputs.empty())
    return false;
  const Node &next = *std::next(&node);
  auto number = [](const Argument *argument) -> std::optional<double> {
    return argument && argument->as<double>() ? std::optional(*argument->as<double>())
                                              : std::nullopt;
  };
  return (next.name == "div_" || next.name == "div") && next.find("self") &&
         graph.metaOf(*next.find("self")) == graph.metaOf(node.outputs[0]) &&
         number(next.find("other")) == number(node.find("p")).value_or(0.5);
}

} // namespace

bool involvesComplexTensors(const Graph &graph, const Node &node) {
  auto isComplex = [](const TensorMeta &meta) { return meta.isComplex; };
  return graph.takes(node, isComplex) || graph.gives(node, isComplex);
}

OperatorTable::OperatorTable(lang::Library &library)
    : forEmptyInputs(library.functionsOf(kEmptyInputs)) {
  for (const std::string &file : library.filesIn("aten"))
    if (!file.starts_with("aten._"))
      for (const std::string &function : library.functionsOf(file))
        if (!function.starts_with('_'))
          files[function] = file;
}

std::optional<Operator> OperatorTable::findOverload(std::string_view name,
                                                    std::string_view overload) const {
  for (const std::string &function : {fmt::format("{}__{}", name, overload), std::string(name)})
    if (auto found = files.find(function); found != files.end())
      return Operator{.file = found->second, .function = function};
  return std::nullopt;
}

std::optional<Operator> OperatorTable::find(const Graph &graph, const Node &node) const {
  if (isDropoutMask(graph, node))
    return Operator{"aten.dropout", "_survivors", Operator::Kind::InPlace};
  std::string name = (involvesComplexTensors(graph, node) ? "complex_" : "") + tableName(node);
  std::optional<Operator> op = findOverload(name, node.overload);
  if (!op && name.ends_with("_copy")) {
    op = findOverload(StringRef(name).drop_back(5), node.overload);
    return op && op->isAmongViews() ? op : std::nullopt;
  }
  if (!op && node.isInPlace())
    op = findOverload(StringRef(name).rtrim('_'), node.overload);
  if (!op)
    return std::nullopt;
  // After `x.unsqueeze_(0)` the graph knows x by the node's name, so that is a view like any other.
  if (op->isAmongViews())
    op->kind = isCopy(graph, node) ? Operator::Kind::Fresh : Operator::Kind::View;
  else if (node.isInPlace())
    op->kind = Operator::Kind::InPlace;
  if (graph.takes(node, [](const TensorMeta &meta) { return meta.isEmpty(); }) &&
      llvm::is_contained(forEmptyInputs, op->function))
    op->file = kEmptyInputs;
  return op;
}

} // namespace dtc::torch
