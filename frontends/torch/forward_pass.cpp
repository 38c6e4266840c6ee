#include "frontends/torch/forward_pass.h"

#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"
#include "frontends/torch/diagnosis.h"
#include "frontends/torch/hints.h"
#include "support/error.h"

#include "llvm/Support/SaveAndRestore.h"

#include <set>

using namespace mlir;
using namespace dtc::graph;
using dtc::lang::CallError;
using dtc::lang::Datum;
using dtc::lang::LibraryCall;

namespace dtc::torch {
namespace {

/// Arguments that the table's functions never see. No other comes by position after one of these.
const std::set<std::string> kDropped = {"generator", "layout",    "memory_format",
                                        "out",       "out_dtype", "pin_memory"};
const std::set<std::string> kDroppedKeywords = {"device", "non_blocking"};
/// Ops for which a size is a factor or a divisor, as in a mean written out by hand.
const std::set<std::string> kScalings = {"mul", "div", "true_divide"};
const std::set<std::string> kSizeArithmetic = {"sym_add", "sym_sub", "sym_mul", "sym_truediv",
                                               "sym_float"};

Slot slotOf(const Argument &argument, const ForwardPass::Slots &slots) {
  if (const auto *reference = argument.as<Argument::Reference>()) {
    auto found = slots.find(reference->name);
    if (found == slots.end())
      throw CallError(fmt::format("it uses '{}', which nothing defines", reference->name));
    return found->second;
  }
  return std::visit(
      []<typename T>(const T &value) -> Slot {
        if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, int64_t> ||
                      std::is_same_v<T, double> || std::is_same_v<T, std::string>)
          return {.number = {value}};
        else if constexpr (std::is_same_v<T, DType>)
          return {.number = {value == DType::U8 ? DType::I16 : value}};
        else
          return {};
      },
      argument.value);
}

Datum valueOf(const Slot &slot) { return slot.tensor ? Datum{slot.tensor->read()} : slot.number; }

/// The present value of an argument, as the table's functions take it.
Datum evaluate(const Graph &graph, const Argument &argument, const ForwardPass::Slots &slots) {
  if (const auto *items = argument.as<Argument::List>()) {
    Datum::List values;
    for (const Argument &item : *items)
      values.push_back(evaluate(graph, item, slots));
    return {values};
  }
  Datum value = valueOf(slotOf(argument, slots));
  const TensorMeta *meta = graph.metaOf(argument);
  return meta && meta->isComplex ? Datum{Datum::List{value}} : value;
}

Slot freshTensor(Value value) { return {.tensor = std::make_shared<MutableTensor>(value)}; }

void flatten(const Datum &datum, Datum::List &leaves) {
  if (const auto *items = datum.as<Datum::List>())
    for (const Datum &item : *items)
      flatten(item, leaves);
  else
    leaves.push_back(datum);
}

Datum::List leavesOf(const Datum &datum) {
  Datum::List leaves;
  flatten(datum, leaves);
  return leaves;
}

std::vector<const Argument *> outputsOf(const Node &node) {
  std::vector<const Argument *> outputs;
  for (const Argument &output : node.outputs)
    llvm::append_range(outputs, output.leaves());
  return outputs;
}

void define(const Argument &name, const Slot &slot, ForwardPass::Slots &slots) {
  if (const auto *reference = name.as<Argument::Reference>())
    slots[reference->name] = slot;
}

Tensor asTensor(graph::Builder &b, const Datum &datum) {
  if (const auto *value = datum.as<Value>())
    return {b, *value};
  if (const auto *value = datum.as<int64_t>())
    return integer(b, *value);
  if (const auto *value = datum.as<double>())
    return constant(b, *value, b.getF64Type());
  if (const auto *value = datum.as<bool>())
    return constant(b, *value ? 1.0 : 0.0, b.getI1Type());
  throw CallError("it gave no tensor where PyTorch did");
}

Tensor detached(Tensor x) { return x.isFloat() ? map(Function::Detach, {x}) : x; }

} // namespace

DType workingType(DType recorded) {
  return recorded == DType::F16 || recorded == DType::BF16 ? DType::F32 : recorded;
}

ForwardPass::ForwardPass(graph::Builder &b, lang::Library &library, const OperatorTable &table,
                         std::string path, bool training, bool keepsMode)
    : b(b), library(library), table(table), path(std::move(path)), training(training),
      keepsMode(keepsMode) {}

bool ForwardPass::isRegion(const Node &node) {
  return node.library == "higher_order" &&
         (node.name == "wrap_with_set_grad_enabled" || node.name == "wrap_with_autocast" ||
          node.name == "cond");
}

void ForwardPass::run(const Graph &graph, Slots &slots) {
  for (const Argument &input : graph.inputs)
    if (const TensorMeta *meta = graph.metaOf(input))
      if (auto slot = slots.find(input.as<Argument::Reference>()->name);
          slot != slots.end() && slot->second.tensor)
        learnSizes(*meta, shapeOf(slot->second.tensor->read()));
  for (const Node &node : graph.nodes) {
    auto refuse = [&](const char *cause) {
      return InputError("{}: {}: {}: {}", path, node.place(), node.target(), cause);
    };
    try {
      locate(node);
      if (seemsFromAutogradFunction(node))
        noteFunctionOperands(node, slots);
      if (isRegion(node))
        runRegion(node, slots);
      else
        runNode(graph, node, slots);
    } catch (const CallError &error) {
      throw refuse(error.what());
    } catch (const ShapeError &error) {
      throw refuse(error.what());
    }
  }
}

void ForwardPass::locate(const Node &node) {
  ScopeAttr scope;
  for (const ModuleCall &module : node.modules)
    scope = ScopeAttr::get(b.getContext(), module.path, module.className, module.call, scope);
  Location source = b.getUnknownLoc();
  if (!node.file.empty())
    source = FileLineColLoc::get(b.getContext(), node.file, node.line, 1);
  b.setOrigin(Origin(source, Phase::Forward, scope));
}

void ForwardPass::noteFunctionOperands(const Node &node, const Slots &slots) {
  // A reentrant checkpoint is exported as no_grad. In the model's own, no gradient can be lost.
  if (!tracksGradients && node.inFunction != InFunction::Checkpoint)
    return;
  for (const Node::Input &input : node.inputs)
    for (const Argument *leaf : input.argument.leaves())
      if (Slot slot = slotOf(*leaf, slots); slot.tensor)
        operandsOfFunctions.emplace_back(slot.tensor->read(), &node);
}

//===--- Ops ---===//

void ForwardPass::runNode(const Graph &graph, const Node &node, Slots &slots) {
  std::vector<const Argument *> outputs = outputsOf(node);
  auto isEmpty = [&](const Argument *output) {
    const TensorMeta *meta = graph.metaOf(*output);
    return meta && meta->isEmpty();
  };
  for (const Argument *output : outputs)
    define(*output, {}, slots);
  if (!outputs.empty() && llvm::all_of(outputs, isEmpty))
    return;

  std::optional<Operator> op = table.find(graph, node);
  assert(op && "requireSupported has passed");
  LibraryCall call = prepare(graph, node, *op, slots);
  bool isLifted = op->liftsScalars() && liftScalars(graph, node, call);
  Datum::List results = leavesOf(callTable(graph, node, call));
  // A norm's function ends its results with the new running statistics, or with two Nones.
  if (node.find("running_mean") && results.size() == outputs.size() + 2)
    for (auto [name, value] :
         llvm::zip(std::array{"running_mean", "running_var"}, ArrayRef(results).take_back(2)))
      if (node.find(name) && value.as<Value>())
        write(slotOf(*node.find(name), slots), value);

  Slot first = node.inputs.empty() ? Slot() : slotOf(node.inputs[0].argument, slots);
  for (auto [index, output] : llvm::enumerate(outputs)) {
    if (!output->as<Argument::Reference>())
      continue;
    if (index >= results.size())
      throw CallError(fmt::format("dtc does not compute its result {}", index));
    const TensorMeta *meta = graph.metaOf(*output);
    if (!meta) {
      define(*output, {.number = results[index], .count = countOf(node, call, slots)}, slots);
      continue;
    }
    if (meta->isEmpty())
      continue;
    Tensor result = asTensor(b, results[index]);
    if (op->isForEmptyInput())
      result = broadcastTo(result, recordedShape(*meta));
    else if (isLifted && result.shape().size() != meta->sizes.size())
      result = reshape(result, recordedShape(*meta));
    result = conform({result.value()}, *meta);
    // Bytes are held in a wider type, where arithmetic does not wrap around by itself.
    if (meta->dtype == DType::U8 && op->kind != Operator::Kind::View)
      result = map(Function::And, {result, constant(b, 255.0, result.elementType())});
    if (op->kind == Operator::Kind::InPlace || node.find("out")) {
      Slot target = node.find("out") ? slotOf(*node.find("out"), slots) : first;
      // PyTorch resizes an empty `out`.
      if (target.tensor)
        write(target, {result.value()});
      define(*output, target.tensor ? target : freshTensor(result), slots);
    } else if (op->kind == Operator::Kind::View && first.tensor) {
      define(*output, viewOf(first, result, call, index, *meta), slots);
    } else {
      define(*output, freshTensor(tracksGradients ? result : detached(result)), slots);
    }
  }
}

LibraryCall ForwardPass::prepare(const Graph &graph, const Node &node, const Operator &op,
                                 const Slots &slots) {
  std::string caller = node.modules.empty() ? ""
                                            : fmt::format("{}#{}", node.modules.back().path,
                                                          node.modules.back().call);
  LibraryCall call{.file = op.file,
                   .function = op.function,
                   .randomKey = fmt::format("{}/{}", caller, nodesRun[caller]++),
                   .training = training || keepsMode};
  const TensorMeta *result = node.outputs.empty() ? nullptr : graph.metaOf(node.outputs[0]);
  bool isScaling = kScalings.contains(op.function) && !node.find("rounding_mode") && result &&
                   result->dtype && isFloat(*result->dtype);
  for (const Node::Input &input : node.inputs) {
    if (kDropped.contains(input.name))
      continue;
    Value count = isScaling ? slotOf(input.argument, slots).count : Value();
    Datum value = count ? Datum{count} : evaluate(graph, input.argument, slots);
    if (!input.isKeyword)
      call.positional.push_back(value);
    else if (!kDroppedKeywords.contains(input.name))
      call.keywords.emplace_back(input.name, value);
  }
  addHints(graph, node, call);
  return call;
}

Value ForwardPass::countOf(const Node &node, const LibraryCall &call, const Slots &slots) {
  if (training)
    return {};
  LibraryCall counting = call;
  if (call.function == "sym_size" || call.function == "sym_numel") {
    counting.function = "_count";
  } else if (kSizeArithmetic.contains(call.function)) {
    for (auto [input, value] : llvm::zip(node.inputs, counting.positional))
      if (Value count = slotOf(input.argument, slots).count)
        value = {count};
  } else {
    return {};
  }
  Datum count = library.call(b, counting);
  return count.as<Value>() ? *count.as<Value>() : Value();
}

/// If the first input has at most one dimension, each scalar tensor gets one. Tells whether any
/// did.
bool ForwardPass::liftScalars(const Graph &graph, const Node &node, LibraryCall &call) {
  const TensorMeta *first = node.inputs.empty() ? nullptr : graph.metaOf(node.inputs[0].argument);
  bool isLifted = false;
  if (first && first->sizes.size() <= 1)
    for (Datum &argument : call.positional)
      if (const auto *value = argument.as<Value>(); value && shapeOf(*value).empty()) {
        argument = {reshape(Tensor(b, *value), {1}).value()};
        isLifted = true;
      }
  return isLifted;
}

Datum ForwardPass::callTable(const Graph &graph, const Node &node, const LibraryCall &call) {
  try {
    return library.call(b, call);
  } catch (const CallError &) {
    // The function's own words would be about a None that the user never wrote.
    if (graph.takes(node, [](const TensorMeta &meta) { return meta.isEmpty(); }))
      throw CallError("a tensor without elements is not supported here; leave the op out for it");
    throw;
  }
}

void ForwardPass::learnSizes(const TensorMeta &meta, DimsRef shape) {
  for (auto [extent, size] : llvm::zip(meta.sizes, shape))
    if (!extent.isFixed())
      sizes[extent.expression] = size;
}

/// The shape that PyTorch recorded, at the sizes of this batch.
Dims ForwardPass::recordedShape(const TensorMeta &meta) const {
  Dims shape;
  for (const Extent &extent : meta.sizes) {
    auto known = sizes.find(extent.expression);
    if (!extent.isFixed() && known == sizes.end())
      throw CallError("a size that only tensors without elements have is not supported");
    shape.push_back(extent.isFixed() ? extent.value : known->second);
  }
  return shape;
}

/// Gives a result the type that PyTorch recorded, and compares its shape with PyTorch's.
Tensor ForwardPass::conform(const Datum &result, const TensorMeta &meta) {
  Tensor x = asTensor(b, result);
  auto differs = [](auto pair) {
    auto [size, recorded] = pair;
    return recorded.isFixed() && recorded.value != size;
  };
  if (x.shape().size() != meta.sizes.size() ||
      llvm::any_of(llvm::zip(x.shape(), meta.sizes), differs))
    throw CallError(fmt::format("it gives {}, but in the export's example it gave shape [{}]",
                                x.str(), fmt::join(meta.shape(), ",")));
  learnSizes(meta, x.shape());
  return convert(x, elementTypeOf(b.getContext(), workingType(meta.dtype.value_or(DType::F32))));
}

Slot ForwardPass::viewOf(const Slot &base, Value value, const LibraryCall &call, size_t index,
                         const TensorMeta &meta) {
  auto finish = [this, tracks = tracksGradients](Value view) -> Value {
    return tracks ? view : detached({b, view});
  };
  auto replay = [this, finish, again = call, index, &meta](Value now) mutable {
    bool isComplex = again.positional[0].as<Datum::List>() != nullptr;
    again.positional[0] = isComplex ? Datum{Datum::List{{now}}} : Datum{now};
    return finish(conform(leavesOf(library.call(b, again))[index], meta));
  };
  return {.tensor = std::make_shared<MutableTensor>(finish(value), base.tensor, replay)};
}

void ForwardPass::write(const Slot &target, const Datum &value) {
  if (!target.tensor)
    throw CallError("it writes to something that is no tensor");
  Tensor previous(b, target.tensor->read());
  Tensor next = convert(broadcastTo(asTensor(b, value), previous.shape()), previous.elementType());
  target.tensor->write(tracksGradients ? next : withGradientOf(previous, next));
}

//===--- Regions ---===//

/// The arguments of such a region start with those of torch.autocast.
static bool turnsAutocastOff(const Node &node) {
  constexpr size_t kEnabled = 2;
  if (node.name != "wrap_with_autocast" || node.inputs.size() <= kEnabled)
    return false;
  const bool *enabled = node.inputs[kEnabled].argument.as<bool>();
  return enabled && !*enabled;
}

void ForwardPass::runRegion(const Node &node, Slots &slots) {
  auto body = llvm::find_if(node.inputs, [](const Node::Input &input) {
    return input.argument.as<std::shared_ptr<Graph>>() != nullptr;
  });
  if (body == node.inputs.end())
    throw CallError("it has no graph to run");
  std::vector<Slot> results;
  if (node.name == "cond") {
    results = runCond(node, slots);
  } else {
    const bool *enabled = node.inputs[0].argument.as<bool>();
    llvm::SaveAndRestore tracking(tracksGradients, enabled ? *enabled : tracksGradients);
    std::vector<Slot> arguments;
    for (const Node::Input &input : llvm::make_range(body + 1, node.inputs.end()))
      arguments.push_back(slotOf(input.argument, slots));
    Operation *before = &b.getBlock()->back();
    results = runInner(body->argument, arguments);
    // The recipe decides where autocast is on, but a region that turns it off needs its f32.
    if (turnsAutocastOff(node))
      for (Operation *op = before->getNextNode(); op; op = op->getNextNode())
        if (isa<Product, GatherOp>(op))
          op->setAttr(kKeepsF32, b.getUnitAttr());
  }
  std::vector<const Argument *> outputs = outputsOf(node);
  for (auto [output, result] : llvm::zip(outputs, results))
    define(*output, result, slots);
}

std::vector<Slot> ForwardPass::runInner(const Argument &graph, const std::vector<Slot> &arguments) {
  const auto *inner = graph.as<std::shared_ptr<Graph>>();
  if (!inner || (*inner)->inputs.size() != arguments.size())
    throw CallError("its arguments do not fit its graph");
  Slots slots;
  for (auto [input, argument] : llvm::zip((*inner)->inputs, arguments))
    define(input, argument, slots);
  const Origin outside = b.getOrigin();
  run(**inner, slots);
  b.setOrigin(outside);
  std::vector<Slot> results;
  for (const Argument &output : (*inner)->outputs)
    results.push_back(slotOf(output, slots));
  return results;
}

/// Runs both branches and selects. The branch not taken passes no gradient on, not even a NaN.
std::vector<Slot> ForwardPass::runCond(const Node &node, const Slots &slots) {
  if (node.inputs.size() != 4)
    throw CallError("it takes a predicate, two graphs and their operands");
  Tensor predicate = asTensor(b, valueOf(slotOf(node.inputs[0].argument, slots)));
  predicate = convert(reshape(predicate, {}), b.getI1Type());
  auto runBranch = [&](const Node::Input &branch, Tensor isTaken) {
    std::vector<Slot> arguments;
    for (const Argument *operand : node.inputs[3].argument.leaves()) {
      Slot &slot = arguments.emplace_back(slotOf(*operand, slots));
      if (Tensor x(b, slot.tensor ? slot.tensor->read() : Value()); slot.tensor && x.isFloat())
        slot = freshTensor(select(isTaken, x, detached(x)));
    }
    return runInner(branch.argument, arguments);
  };
  std::vector<Slot> results = runBranch(node.inputs[1], predicate);
  std::vector<Slot> others = runBranch(node.inputs[2], map(Function::Not, {predicate}));
  for (auto [result, other] : llvm::zip(results, others))
    result =
        freshTensor(select(predicate, asTensor(b, valueOf(result)), asTensor(b, valueOf(other))));
  return results;
}

} // namespace dtc::torch
