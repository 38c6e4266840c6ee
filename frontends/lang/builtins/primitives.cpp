// The functions of `graph`, each of which builds one op of the graph dialect or a few.
#include "dialects/graph/attention.h"
#include "dialects/graph/random.h"
#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/tensor_math.h"

namespace dtc::lang {
namespace {

/// The arguments of a primitive, by position.
struct Call {
  Interpreter &in;
  Operands values;

  graph::Tensor tensor(size_t i) const { return in.tensor(values[i], "the operand"); }
  int64_t integer(size_t i) const { return expectInt(values[i], "a dimension or a length"); }
  const std::string &string(size_t i) const { return expectString(values[i], "a name"); }
  graph::Dims dims(size_t i) const {
    constexpr size_t kMaxRank = 32;
    graph::Dims result = expectInts(values[i], "a shape or a list of dimensions");
    if (result.size() > kMaxRank)
      throw Error("a tensor has at most {} dimensions, but this has {}", kMaxRank, result.size());
    return result;
  }
  graph::Convolution convolution(size_t first) const {
    return {dims(first), dims(first + 1), dims(first + 2), integer(first + 3)};
  }
  graph::Tensor newStream() const {
    in.builder();
    return in.trace().newStream();
  }
};

graph::Tensor cast(const Call &x) {
  std::optional<DType> dtype;
  if (!x.values[1].is<None>())
    dtype = expectDType(x.values[1], "the type");
  if (!x.values[0].isTensor())
    return literalOf(x.in, x.values[0], dtype);
  graph::Tensor tensor = x.tensor(0);
  return dtype ? graph::convert(tensor, graph::elementTypeOf(tensor.type().getContext(), *dtype))
               : tensor;
}

graph::Tensor concat(const Call &x) {
  std::vector<graph::Tensor> parts;
  for (const Value &part : expectSequence(x.values[0], "what is concatenated"))
    parts.push_back(x.in.tensor(part, "each part"));
  return graph::concat(parts, x.integer(1));
}

graph::Tensor reduce(const Call &x) {
  std::optional<graph::Reduction> reduction = graph::symbolizeReduction(x.string(0));
  if (!reduction)
    throw Error("there is no reduction '{}'", x.string(0));
  return graph::reduce(*reduction, x.tensor(1), x.dims(2));
}

graph::Tensor attend(const Call &x) {
  graph::Attention attention = {.query = x.tensor(0),
                                .key = x.tensor(1),
                                .value = x.tensor(2),
                                .mask = x.values[6].is<None>() ? graph::Tensor() : x.tensor(6),
                                .scale = expectNumber(x.values[3], "the scale"),
                                .band = decide(x.values[4]) ? Band{.right = 0} : Band(),
                                .dropout = expectNumber(x.values[5], "a dropout probability")};
  if (!(attention.dropout >= 0 && attention.dropout <= 1))
    throw Error("a dropout probability lies between 0 and 1, but this is {}", attention.dropout);
  return attention.build(x.in.builder(), attention.dropout > 0 ? x.newStream() : graph::Tensor());
}

/// Null unless `value` is a parameter as it was read.
mlir::FlatSymbolRefAttr parameterOf(Interpreter &in, const Value &value) {
  auto read = value.isTensor() ? in.tensor(value, "a weight").value().getDefiningOp<graph::ReadOp>()
                               : nullptr;
  if (!read)
    return nullptr;
  if (const State *state = value.as<State>())
    return state->isParameter() ? read.getStateAttr() : nullptr;
  auto state =
      mlir::SymbolTable::lookupNearestSymbolFrom<graph::StateOp>(read, read.getStateAttr());
  return state && state.getRole() == graph::Role::Parameter ? read.getStateAttr() : nullptr;
}

graph::Tensor layer(const Call &x) {
  graph::Tensor y = x.tensor(1);
  if (!x.in.trace().training)
    return y;
  mlir::FlatSymbolRefAttr weight = parameterOf(x.in, x.values[3]);
  mlir::FlatSymbolRefAttr bias = parameterOf(x.in, x.values[4]);
  if (!weight || (!bias && !x.values[4].is<None>()))
    return y;
  graph::Builder &b = y.builder();
  return y.wrap(graph::LayerOp::create(b, y.type(), y.value(), x.tensor(2).value(),
                                       b.getStringAttr(x.string(0)), weight, bias));
}

Value check(Interpreter &in, Operands x) {
  graph::Tensor condition = in.tensor(x[0], "a condition");
  graph::Tensor value = in.tensor(x[1], "the value to report");
  if (!condition.elementType().isInteger(1) || value.isFloat())
    throw Error("check takes a bool condition and an integer value, not {} and {}", condition.str(),
                value.str());
  graph::Builder &b = in.builder();
  value = graph::broadcastTo(graph::convert(value, b.getI64Type()), condition.shape());
  graph::CheckOp::create(b, condition.value(), value.value(), expectString(x[2], "the message"));
  return {};
}

Value map(Interpreter &in, Operands x) {
  const std::string &name = expectString(x[0], "the function's name");
  std::optional<graph::Function> function = graph::symbolizeFunction(name);
  if (!function || function == graph::Function::Cast)
    throw Error("there is no elementwise function '{}'", name);
  return mapValues(in, *function, x[1].as<Sequence>()->items);
}

void defineOps(Heap &heap, Scope &scope) {
  auto op = [&](const char *signature, graph::Tensor (*build)(const Call &)) {
    define(heap, scope, signature,
           [build](Interpreter &in, Operands x) -> Value { return Tensor{build({in, x})}; });
  };
  op("literal(values, dtype?)", cast);
  op("cast(x, dtype)", cast);
  op("iota(shape)", [](const Call &x) { return graph::iota(x.in.builder(), x.dims(0)); });
  op("uniform(shape)", [](const Call &x) { return graph::uniform(x.newStream(), x.dims(0)); });
  op("normal(shape)", [](const Call &x) { return graph::normal(x.newStream(), x.dims(0)); });
  op("broadcast(x, shape, dims)",
     [](const Call &x) { return graph::broadcast(x.tensor(0), x.dims(1), x.dims(2)); });
  op("broadcast_to(x, shape)",
     [](const Call &x) { return graph::broadcastTo(x.tensor(0), x.dims(1)); });
  op("reshape(x, shape)", [](const Call &x) { return graph::reshape(x.tensor(0), x.dims(1)); });
  op("transpose(x, permutation)",
     [](const Call &x) { return graph::transpose(x.tensor(0), x.dims(1)); });
  op("slice(x, starts, steps, shape)",
     [](const Call &x) { return graph::slice(x.tensor(0), x.dims(1), x.dims(2), x.dims(3)); });
  op("pad(x, starts, steps, shape)",
     [](const Call &x) { return graph::pad(x.tensor(0), x.dims(1), x.dims(2), x.dims(3)); });
  op("concat(tensors, dim)", concat);
  op("reduce(kind, x, dims)", reduce);
  op("count(x, dims)", [](const Call &x) { return graph::count(x.tensor(0), x.dims(1)); });
  op("dot(x, y, x_batch, y_batch, x_contracted, y_contracted)", [](const Call &x) {
    return graph::dot(x.tensor(0), x.tensor(1), x.dims(2), x.dims(3), x.dims(4), x.dims(5));
  });
  op("matmul(x, y)", [](const Call &x) { return graph::matmul(x.tensor(0), x.tensor(1)); });
  op("gather(table, indices, batch_dims)",
     [](const Call &x) { return graph::gather(x.tensor(0), x.tensor(1), x.integer(2)); });
  op("scatter(updates, indices, batch_dims, length)", [](const Call &x) {
    return graph::scatter(x.tensor(0), x.tensor(1), x.integer(2), x.integer(3));
  });
  op("convolve(x, weight, strides, padding, dilations, groups)",
     [](const Call &x) { return graph::convolve(x.tensor(0), x.tensor(1), x.convolution(2)); });
  op("convolve_transposed(x, weight, strides, padding, dilations, groups, output_size)",
     [](const Call &x) {
       return graph::convolveTransposed(x.tensor(0), x.tensor(1), x.convolution(2), x.dims(6));
     });
  op("attention(query, key, value, scale, is_causal, dropout, mask?)", attend);
  op("cumsum(x, dim)", [](const Call &x) { return graph::cumsum(x.tensor(0), x.integer(1)); });
  op("argsort(x, descending)",
     [](const Call &x) { return graph::argsort(x.tensor(0), decide(x.values[1])); });
  op("layer(kind, y, x, weight, bias?)", layer);
  define(heap, scope, "map(function, *operands)", map);
  define(heap, scope, "check(condition, value, message)", check);
  define(heap, scope, "is_number(x)", [](Interpreter &, Operands x) -> Value {
    return x[0].is<Tensor>() && x[0].as<Tensor>()->isNumber;
  });
}

Value makeState(Interpreter &in, const Value &initial, State::Kind kind) {
  if (in.trace().kind != Trace::Kind::Setup)
    throw Refusal("parameters and buffers are made in the body of a module, not while it runs");
  graph::Tensor first = in.tensor(initial, "the first value");
  if (kind == State::Kind::Parameter && !first.isFloat())
    throw Refusal("a parameter that is trained holds floats, but this is {}", first.str());
  auto *state = in.heap.make<State>();
  state->kind = kind;
  state->initial = first;
  state->type = first.type();
  return state;
}

} // namespace

void definePrimitives(Heap &heap, Scope &scope) {
  File *primitives = heap.scope<File>(nullptr);
  primitives->name = "graph";
  defineOps(heap, *primitives);
  defineUpdatePrimitives(heap, *primitives);
  defineScan(heap, *primitives);
  scope.set(primitives->name, primitives);

  using enum DType;
  for (DType dtype : {I8, I16, I32, I64, F16, BF16, F32, F64})
    scope.set(nameOf(dtype), dtype);

  define(heap, scope, "Parameter(value, requires_grad?)", [](Interpreter &in, Operands x) {
    bool isTrained = x[1].is<None>() || decide(x[1]);
    return makeState(in, x[0], isTrained ? State::Kind::Parameter : State::Kind::FrozenParameter);
  });
  define(heap, scope, "Buffer(value)",
         [](Interpreter &in, Operands x) { return makeState(in, x[0], State::Kind::Buffer); });
  define(heap, scope, "Carried(value)",
         [](Interpreter &in, Operands x) { return makeState(in, x[0], State::Kind::Carried); });
}

} // namespace dtc::lang
