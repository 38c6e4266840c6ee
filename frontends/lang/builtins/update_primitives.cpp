// The functions of `graph` that only optimizers may call, since no gradient flows through them.
#include "dialects/dist/dist.h"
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

/// `value` is a tuple of what #dist.jobs holds.
dist::JobsAttr expectJobs(Interpreter &in, const Value &value) {
  const std::vector<Value> &fields = expectSequence(value, "the jobs");
  if (fields.size() != 3)
    throw Error("jobs are described by a group, a cost and a fraction of the ranks");
  return dist::JobsAttr::get(in.builder().getContext(), expectInt(fields[0], "the group"),
                             std::llround(fixNumber(fields[1], "the cost")),
                             in.builder().getF64FloatAttr(fixNumber(fields[2], "the fraction")));
}

Value stackJobs(Interpreter &in, Operands x) {
  llvm::SmallVector<mlir::Value> inputs;
  for (const Value &input : expectSequence(x[0], "the inputs"))
    inputs.push_back(in.tensor(input, "an input"));
  if (inputs.empty() || graph::shapeOf(inputs.front()).empty())
    throw Error("a stack of jobs needs inputs that have a dimension 0");
  graph::Dims shape(graph::shapeOf(inputs.front()));
  const mlir::RankedTensorType first = graph::typeOf(inputs.front());
  shape.front() = 1;
  for (mlir::Value input : inputs) {
    const mlir::RankedTensorType type = graph::typeOf(input);
    if (type.getRank() == 0 || type.getElementType() != first.getElementType() ||
        type.getShape().drop_front() != first.getShape().drop_front())
      throw Error("the jobs of a stack must have one type and shape");
    shape.front() += type.getDimSize(0);
  }
  return Tensor{
      dist::StackOp::create(in.builder(), first.clone(shape), inputs, expectJobs(in, x[1]))};
}

Value unstackJobs(Interpreter &in, Operands x) {
  graph::Tensor stack = in.tensor(x[0], "the stack");
  const int64_t first = expectInt(x[1], "the first job"), count = expectInt(x[2], "the count");
  if (stack.rank() == 0 || first < 0 || count < 1 || count >= stack.shape().front() - first)
    throw Error("{} has no {} jobs from number {} on", stack.str(), count, first);
  const graph::Dims shape = graph::join({{count}, stack.shape().drop_front()});
  return Tensor{dist::UnstackOp::create(in.builder(), stack.type().clone(shape), stack.value(),
                                        first, expectJobs(in, x[3]))};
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
  if (!x[3].is<None>())
    slot.jobs = expectJobs(in, x[3]);
  return Tensor{value};
}

Value keep(Interpreter &in, Operands x) {
  if (!in.trace().scans.empty())
    throw Refusal("the cell of a scan cannot change an optimizer's state");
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
  add("stack_jobs(inputs, jobs)", stackJobs);
  add("unstack_jobs(stack, first, count, jobs)", unstackJobs);
  add("when(condition, new, old)", when);
  add("recall(name, first, members?, jobs?)", recall);
  add("keep(name, value)", keep);
  add("report(kind, text, value)", report);
}

} // namespace dtc::lang
