#include "frontends/torch/archive/schema.h"

#include "frontends/torch/archive/dropped_assignment.h"
#include "frontends/torch/archive/provenance.h"
#include "support/error.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

namespace dtc::torch {
namespace {

using Json = nlohmann::json;

constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kDenseLayout = 7;
constexpr int64_t kComplex64 = 10, kComplex128 = 11;
constexpr int64_t kKeywordKind = 2;
constexpr int kDeepestNesting = 64;

/// The JSON is not what PyTorch writes.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};
/// The JSON is sound, but describes what dtc cannot train.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void requireShallow(int depth) {
  if (depth > kDeepestNesting)
    throw Malformed("it nests too deeply");
}

/// A union is an object with one key.
std::pair<std::string, const Json &> variantOf(const Json &json) {
  if (!json.is_object() || json.size() != 1)
    throw Malformed("a union has not exactly one member");
  return {json.begin().key(), json.begin().value()};
}

/// Null if the key is absent.
const Json &optionalAt(const Json &json, const char *key) {
  static const Json kNull;
  return json.contains(key) ? json.at(key) : kNull;
}

std::string textAt(const Json &json, const char *key) {
  const Json &text = optionalAt(json, key);
  return text.is_null() ? "" : text.get<std::string>();
}

std::optional<int64_t> integerAt(const Json &json, const char *key) {
  const Json &number = optionalAt(json, key);
  return number.is_number_integer() ? std::optional(number.get<int64_t>()) : std::nullopt;
}

std::optional<DType> readDType(const Json &json) {
  using enum DType;
  static const std::map<int64_t, DType> kTypes = {
      {1, U8},  {2, I8},  {3, I16},   {4, I32},   {5, I64},          {6, F16},
      {7, F32}, {8, F64}, {12, Bool}, {13, BF16}, {kComplex64, F32}, {kComplex128, F64}};
  const auto found = kTypes.find(json.get<int64_t>());
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

Extent readExtent(const Json &json) {
  const auto [kind, value] = variantOf(json);
  if (kind == "as_int")
    return {.value = value.get<int64_t>()};
  return {.value = integerAt(optionalAt(value, "hint"), "as_int").value_or(-1),
          .expression = value.at("expr_str").get<std::string>()};
}

void viewAsReal(TensorMeta &meta) {
  const auto doubled = [](Extent &extent) {
    extent.value = std::clamp<int64_t>(extent.value, -1, INT64_MAX / 2) * 2;
  };
  meta.isComplex = true;
  doubled(meta.offset);
  std::ranges::for_each(meta.strides, doubled);
  meta.sizes.push_back({.value = 2});
  meta.strides.push_back({.value = 1});
}

TensorMeta readMeta(const Json &json) {
  TensorMeta meta{.offset = readExtent(json.at("storage_offset")),
                  .requiresGrad = json.at("requires_grad").get<bool>()};
  if (json.at("layout") == kDenseLayout)
    meta.dtype = readDType(json.at("dtype"));
  for (const Json &size : json.at("sizes"))
    meta.sizes.push_back(readExtent(size));
  for (const Json &stride : json.at("strides"))
    meta.strides.push_back(readExtent(stride));
  if (meta.strides.size() != meta.sizes.size())
    throw Malformed("a tensor has not as many strides as sizes");
  if (json.at("dtype") == kComplex64 || json.at("dtype") == kComplex128)
    viewAsReal(meta);
  return meta;
}

double readFloat(const Json &json) {
  if (json == "Infinity" || json == "-Infinity")
    return json == "Infinity" ? HUGE_VAL : -HUGE_VAL;
  return json == "NaN" ? std::nan("") : json.get<double>();
}

Graph readGraph(const Json &json, int depth);
Argument readArgument(const Json &json, int depth);

Argument readArgumentOfKind(const std::string &kind, const Json &json, int depth) {
  static const std::set<std::string> kIgnored = {"as_none", "as_device", "as_layout",
                                                 "as_memory_format"};
  static const std::set<std::string> kUnions = {"as_sym_int", "as_sym_float", "as_sym_bool",
                                                "as_optional_tensor"};
  requireShallow(depth);
  if (kIgnored.contains(kind))
    return {};
  if (kUnions.contains(kind))
    return readArgument(json, depth + 1);
  if (kind == "as_bool")
    return {json.get<bool>()};
  if (kind == "as_int")
    return {json.get<int64_t>()};
  if (kind == "as_float")
    return {readFloat(json)};
  if (kind == "as_complex")
    return {Argument::List{{readFloat(json.at("real"))}, {readFloat(json.at("imag"))}}};
  if (kind == "as_string")
    return {json.get<std::string>()};
  if (kind == "as_name")
    return {Argument::Reference{json.get<std::string>()}};
  if (kind == "as_tensor")
    return {Argument::Reference{json.at("name").get<std::string>()}};
  if (kind == "as_graph")
    return {std::make_shared<Graph>(readGraph(json.at("graph"), depth + 1))};
  if (const auto dtype = kind == "as_scalar_type" ? readDType(json) : std::nullopt)
    return {*dtype};
  if (!kind.ends_with('s') || !json.is_array())
    return {Argument::Unsupported{kind}};
  Argument::List items;
  for (const Json &item : json)
    items.push_back(readArgumentOfKind(kind.substr(0, kind.size() - 1), item, depth + 1));
  return {items};
}

Argument readArgument(const Json &json, int depth) {
  const auto [kind, value] = variantOf(json);
  return readArgumentOfKind(kind, value, depth);
}

Argument::List readArguments(const Json &json, int depth) {
  Argument::List arguments;
  for (const Json &item : json)
    arguments.push_back(readArgument(item, depth));
  return arguments;
}

/// "torch.ops.aten.add.Tensor", "torch.ops.higher_order.cond" or "_operator.mul".
void readTarget(std::string target, Node &node) {
  constexpr std::string_view kOps = "torch.ops.";
  if (target.starts_with(kOps))
    target.erase(0, kOps.size());
  for (std::string *part : {&node.library, &node.name}) {
    *part = target.substr(0, target.find('.'));
    target.erase(0, part->size() + 1);
  }
  node.overload = target;
}

Node readNode(const Json &json, int depth) {
  Node node{.outputs = readArguments(json.at("outputs"), depth)};
  readTarget(json.at("target").get<std::string>(), node);
  for (const Json &input : json.at("inputs"))
    node.inputs.push_back({.name = input.at("name").get<std::string>(),
                           .argument = readArgument(input.at("arg"), depth),
                           .isKeyword = integerAt(input, "kind") == kKeywordKind});
  const Json &metadata = optionalAt(json, "metadata");
  node.modules = parseModuleStack(textAt(metadata, "nn_module_stack"));
  std::tie(node.file, node.line) = parseStackTrace(textAt(metadata, "stack_trace"));
  node.choosesByMode = choosesByMode(textAt(metadata, "stack_trace"));
  return node;
}

Graph readGraph(const Json &json, int depth) {
  Graph graph{.inputs = readArguments(json.at("inputs"), depth),
              .outputs = readArguments(json.at("outputs"), depth)};
  std::vector<std::string> traces;
  for (const Json &entry : json.at("nodes")) {
    traces.push_back(textAt(optionalAt(entry, "metadata"), "stack_trace"));
    Node node = readNode(entry, depth);
    // A node without modules would cut the call around it in two.
    if (node.modules.empty() && !graph.nodes.empty())
      node.modules = graph.nodes.back().modules;
    graph.nodes.push_back(std::move(node));
  }
  markFunctions(graph.nodes, traces);
  for (const auto &item : json.at("tensor_values").items())
    graph.tensors[item.key()] = readMeta(item.value());
  return graph;
}

/// The keys of a node of a pytree, if it is a dict or a dataclass.
Json keysOf(const Json &tree) {
  Json context = optionalAt(tree, "context");
  if (context.is_string())
    context = Json::parse(context.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  // A dataclass lists the fields that it holds, then those that are None.
  if (context.is_array() && !context.empty() && context[0].is_array())
    return context[0];
  return context.is_array() ? context : Json::array();
}

/// Names each leaf of a pytree by its key, or by its list's name and its position there. With a
/// `prefix`, the keys of nested dicts are joined by dots; without, the innermost is the name.
void nameLeaves(const Json &tree, const Json &keys, const std::string &name,
                const std::optional<std::string> &prefix, int depth,
                std::vector<std::string> &names) {
  requireShallow(depth);
  if (tree.at("type").is_null())
    names.push_back(name);
  size_t i = 0;
  for (const Json &child : tree.at("children_spec")) {
    const bool hasKey = i < keys.size() && keys.at(i).is_string();
    const std::string own =
        hasKey ? prefix.value_or("") + keys[i].get<std::string>() : fmt::format("{}_{}", name, i);
    nameLeaves(child, keysOf(child), own, prefix && hasKey ? own + "." : prefix, depth + 1, names);
    ++i;
  }
}

Json readTree(const Json &signature, const char *key) {
  return Json::parse(signature.at(key).get<std::string>()).at(1);
}

std::vector<std::string> inputNames(const Json &signature) {
  const Json parts = readTree(signature, "in_spec").at("children_spec");
  std::vector<std::string> names;
  nameLeaves(parts.at(0), optionalAt(signature, "forward_arg_names"), "input", {}, 0, names);
  nameLeaves(parts.at(1), keysOf(parts.at(1)), "input", {}, 0, names);
  return names;
}

std::vector<std::string> outputNames(const Json &json) {
  const Json tree = readTree(json.at("module_call_graph").at(0).at("signature"), "out_spec");
  Json keys = keysOf(tree);
  const Json &namedTuple = optionalAt(
      optionalAt(json, "treespec_namedtuple_fields"),
      tree.at("type") == "collections.namedtuple" ? textAt(tree, "context").c_str() : "");
  if (!namedTuple.is_null())
    keys = namedTuple.at("field_names");
  std::vector<std::string> names;
  nameLeaves(tree, keys, tree.at("type").is_null() ? "loss" : "output", "", 0, names);
  return names;
}

std::string takeName(std::vector<std::string> &names) {
  if (names.empty())
    throw Malformed("its signature names fewer values than it has");
  std::string name = names.front();
  names.erase(names.begin());
  return name;
}

void readInputs(const Json &json, Program &program) {
  using Kind = Program::Kind;
  std::vector<std::string> names = inputNames(json.at("module_call_graph").at(0).at("signature"));
  for (const Json &entry : json.at("signature").at("input_specs")) {
    const auto [kind, spec] = variantOf(entry);
    if (kind == "parameter" || kind == "buffer" || kind == "tensor_constant") {
      const bool isPersistent = kind == "parameter" || optionalAt(spec, "persistent") == true;
      program.inputs.push_back({.kind = kind == "parameter" ? Kind::Parameter
                                        : kind == "buffer"  ? Kind::Buffer
                                                            : Kind::Constant,
                                .name = spec.at(kind + "_name").get<std::string>(),
                                .value = spec.at("arg").at("name").get<std::string>(),
                                .isPersistent = isPersistent});
      continue;
    }
    if (kind != "user_input" && kind != "constant_input")
      throw Refusal(fmt::format("the model holds a {}; dtc takes only tensors, so export a model "
                                "without custom objects or ops with side effects",
                                kind));
    const std::string name = takeName(names);
    if (kind == "constant_input" || spec.at("arg").contains("as_none"))
      continue;
    if (!spec.at("arg").contains("as_tensor"))
      throw Refusal(
          fmt::format("input '{}' is a dynamic number; pass a tensor, or a fixed number", name));
    program.inputs.push_back(
        {.kind = Kind::Data,
         .name = name,
         .value = spec.at("arg").at("as_tensor").at("name").get<std::string>()});
  }
  for (const Program::Input &input : program.inputs)
    if (!program.graph.tensors.contains(input.value))
      throw Malformed(fmt::format("input '{}' has no type", input.name));
}

void readOutputs(const Json &json, Program &program) {
  std::vector<std::string> names = outputNames(json);
  for (const Json &entry : json.at("signature").at("output_specs")) {
    const auto [kind, spec] = variantOf(entry);
    if (kind == "user_output")
      program.outputs.push_back({takeName(names), readArgument(spec.at("arg"), 0)});
    else if (kind == "buffer_mutation" || kind == "parameter_mutation")
      program.writes.push_back(
          {spec.at(kind == "buffer_mutation" ? "buffer_name" : "parameter_name").get<std::string>(),
           readArgumentOfKind("as_tensor", spec.at("arg"), 0)});
    else if (kind != "user_input_mutation")
      throw Refusal(fmt::format("the program has an output of kind {}; export the forward pass "
                                "alone, with torch.export.export",
                                kind));
  }
}

/// In a tuple, such as `logits, loss`, the loss is the first float scalar.
void nameLoss(Program &program) {
  if (std::ranges::count(program.outputs, "loss", &Program::Output::name) > 0)
    return;
  const auto loss = std::ranges::find_if(program.outputs, [&](const Program::Output &output) {
    const TensorMeta *meta = program.graph.metaOf(output.value);
    return output.name.starts_with("output_") && meta != nullptr && meta->sizes.empty() &&
           isFloat(meta->dtype.value_or(DType::Bool));
  });
  if (loss != program.outputs.end())
    loss->name = "loss";
}

Program readProgram(const Json &json) {
  const auto major = json.at("schema_version").at("major").get<int64_t>();
  if (major != kSchemaMajor)
    throw Refusal(
        fmt::format("PyTorch {} wrote schema version {}, but dtc reads version {}; export "
                    "the model with PyTorch 2.13 to 2.16",
                    textAt(json, "torch_version"), major, kSchemaMajor));
  const Json &module = json.at("graph_module");
  Program program{.graph = readGraph(module.at("graph"), 0)};
  readInputs(module, program);
  readOutputs(module, program);
  nameLoss(program);
  program.droppedAssignment = findDroppedAssignment(program);
  program.graph.removeUnusedNodes();
  for (const auto &item : optionalAt(json, "range_constraints").items())
    program.ranges[item.key()] = {integerAt(item.value(), "min_val"),
                                  integerAt(item.value(), "max_val")};
  return program;
}

std::vector<TensorRecord> readTensorRecords(const Json &json) {
  std::vector<TensorRecord> records;
  for (const auto &item : json.at("config").items()) {
    if (optionalAt(item.value(), "use_pickle") == true)
      throw Refusal(
          fmt::format("'{}' is pickled, and dtc never loads a pickle; replace tensor "
                      "subclasses and custom objects with plain tensors, and export again",
                      item.key()));
    records.push_back({.name = item.key(),
                       .file = item.value().at("path_name").get<std::string>(),
                       .meta = readMeta(item.value().at("tensor_meta"))});
  }
  return records;
}

template <typename Result>
Result parseWith(Result (*read)(const Json &), std::string_view text, const std::string &place) {
  std::string fault;
  try {
    return read(Json::parse(text));
  } catch (const Refusal &refusal) {
    throw InputError("{}: {}", place, refusal.what());
  } catch (const Malformed &error) {
    fault = error.what();
  } catch (const Json::exception &error) {
    fault = error.what();
  }
  throw InputError("{}: this is not what torch.export.save writes ({}); export the model again",
                   place, fault);
}

} // namespace

Program parseProgram(std::string_view text, const std::string &place) {
  return parseWith(readProgram, text, place);
}

std::vector<TensorRecord> parseTensorRecords(std::string_view text, const std::string &place) {
  return parseWith(readTensorRecords, text, place);
}

std::vector<std::vector<std::string>> parseTies(std::string_view text, const std::string &place) {
  using Groups = std::vector<std::vector<std::string>>;
  return parseWith<Groups>([](const Json &json) { return json.get<Groups>(); }, text, place);
}

} // namespace dtc::torch
