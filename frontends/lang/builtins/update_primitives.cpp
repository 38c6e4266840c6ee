// The functions of `graph` that only optimizers may call, since no gradient flows through them.
#include "dialects/graph/control.h"
#include "formats/plan/decomposition_scratch.h"
#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/conditions.h"
#include "frontends/lang/eval/tensor_math.h"

namespace dtc::lang {
namespace {

Value decompose(Interpreter &in, Operands x) {
  const std::string &name = expectString(x[0], "the kind");
  std::optional<graph::Decomposition> kind = graph::symbolizeDecomposition(name);
  if (!kind)
    throw Error("there is no decomposition '{}'", name);
  graph::Tensor input = in.tensor(x[1], "the operand");
  graph::Dims shape(input.shape());
  mlir::Type type = input.elementType();
  if (shape.size() < 2 || shape.back() != shape[shape.size() - 2] ||
      !(type.isF32() || type.isF64()))
    throw Refusal("a decomposition takes square matrices of f32 or f64, not {}", input.str());
  if (shape.back() > kLargestDecomposition)
    throw Refusal("a decomposition takes matrices of at most {} rows, not {}",
                  kLargestDecomposition, input.str());
  shape[shape.size() - 2] += graph::DecomposeOp::kExtraRows;
  return Tensor{
      graph::DecomposeOp::create(in.builder(), input.type().clone(shape), *kind, input.value())};
}

Value deal(Interpreter &in, Operands x) {
  graph::Tensor input = in.tensor(x[0], "the operand");
  if (input.rank() == 0)
    throw Error("a scalar has no dimension to deal out");
  return Tensor{graph::DistributeOp::create(in.builder(), input.type(), input.value())};
}

Value when(Interpreter &in, Operands x) {
  if (!x[0].isTensor())
    return x[decide(x[0]) ? 1 : 2];
  graph::Tensor predicate = in.tensor(x[0], "the condition");
  if (predicate.rank() != 0 || !predicate.elementType().isInteger(1))
    throw Refusal("the condition of `when` is one bool, not {}; use `where`", predicate.str());
  graph::Tensor fresh = in.tensor(x[1], "the new value");
  graph::Tensor old = fresh.wrap(conform(in, x[2], fresh.type(), "the old value"));
  return Tensor{graph::when(predicate, fresh, old)};
}

Value recall(Interpreter &in, Operands x) {
  graph::Tensor first = in.tensor(x[1], "a state's first value");
  Trace &trace = in.trace();
  mlir::Value value = trace.declareSlot(expectString(x[0], "the name"), first);
  Trace::Slot &slot = trace.slots.back();
  slot.next = value;
  if (x[2].is<None>())
    return Tensor{value};
  for (const Value &member : expectSequence(x[2], "the members")) {
    const std::string &name = expectString(member, "a member");
    slot.members.push_back(name.empty() ? "" : trace.stateName(name));
  }
  if (first.rank() == 0 || first.shape().front() != std::ssize(slot.members))
    throw Error("{} members cannot name the entries of {}", slot.members.size(), first.str());
  slot.isDealt = !x[3].is<None>() && decide(x[3]);
  return Tensor{value};
}

Value keep(Interpreter &in, Operands x) {
  const std::string &name = expectString(x[0], "the name");
  auto slots = llvm::reverse(in.trace().slots);
  auto slot = std::ranges::find(slots, in.trace().stateName(name), &Trace::Slot::state);
  if (slot == slots.end())
    throw Error("the state '{}' must be recalled before it is kept", name);
  slot->next = conform(in, x[1], slot->first.getType(), fmt::format("the state '{}'", name));
  return {};
}

Value report(Interpreter &in, Operands x) {
  const std::string &kind = expectString(x[0], "the kind");
  graph::Tensor value = in.tensor(x[2], "the value");
  if ((kind != "warning" && kind != "failure") || value.rank() != 0)
    throw Error("a report is a \"warning\" or a \"failure\", about one number");
  graph::Builder &b = in.builder();
  value = graph::convert(value, b.getF32Type());
  std::string name = fmt::format("{}/{}", kind, expectString(x[1], "the text"));
  graph::OutputOp::create(b, name, value.value());
  return {};
}

} // namespace

void defineUpdatePrimitives(Heap &heap, Scope &scope) {
  auto add = [&](llvm::StringRef signature, Value (*body)(Interpreter &, Operands)) {
    define(heap, scope, signature, [=](Interpreter &in, Operands x) {
      if (in.trace().kind != Trace::Kind::Update)
        throw Refusal("only an optimizer can use '{}'", signature.split('(').first.str());
      return body(in, x);
    });
  };
  add("decompose(kind, x)", decompose);
  add("deal(x)", deal);
  add("when(condition, new, old)", when);
  add("recall(name, first, members?, dealt?)", recall);
  add("keep(name, value)", keep);
  add("report(kind, text, value)", report);
}

} // namespace dtc::lang
