// `graph.scan`. The cell runs once, on stand-ins for the state and for one step's inputs, and the
// ops that depend on those become the body. The prelude's `scan` flattens tuples for it.
#include "dialects/graph/scan_builder.h"
#include "frontends/lang/builtins/builtins.h"
#include "frontends/lang/eval/conditions.h"

#include "llvm/ADT/ScopeExit.h"

namespace dtc::lang {
namespace {

std::vector<graph::Tensor> tensorsOf(Interpreter &in, const Value &list, std::string_view what) {
  std::vector<graph::Tensor> tensors;
  for (const Value &item : expectSequence(list, what))
    tensors.push_back(in.tensor(item, what));
  return tensors;
}

Value listOf(Interpreter &in, mlir::ValueRange values) {
  std::vector<Value> items;
  for (mlir::Value value : values)
    items.emplace_back(Tensor{value});
  return in.heap.list(std::move(items));
}

int64_t countSteps(llvm::ArrayRef<graph::Tensor> xs, const Value &length) {
  std::optional<int64_t> steps;
  if (!length.is<None>())
    steps = expectInt(length, "the length of a scan");
  for (graph::Tensor x : xs) {
    if (x.rank() == 0)
      throw Refusal("scan takes its steps along dimension 0 of each input, which {} lacks",
                    x.str());
    if (steps && *steps != x.shape().front())
      throw Refusal("this scan has {} steps, but dimension 0 of its input {} has {}", *steps,
                    x.str(), x.shape().front());
    steps = x.shape().front();
  }
  if (!steps)
    throw Refusal("a scan without inputs needs its length");
  // The runtime checks where the slices of every step lie, and bounds that work.
  constexpr int64_t kMostSteps = 1 << 22;
  if (*steps < 1 || *steps > kMostSteps)
    throw Refusal("a scan has from 1 to {} steps, but this has {}", kMostSteps, *steps);
  return *steps;
}

/// A check in the cell becomes one check of all the steps, after the scan.
void moveChecksOut(graph::ScanBuilder &scan) {
  for (mlir::Operation *op : scan.stepOps()) {
    if (mlir::isa<graph::DistributeOp>(op))
      throw Refusal("work cannot be shared out among the ranks inside the cell of a scan");
    if (auto check = mlir::dyn_cast<graph::CheckOp>(op)) {
      for (mlir::OpOperand &operand : check->getOpOperands())
        operand.set(scan.addStack(operand.get()));
    }
  }
}

Value scan(Interpreter &in, Operands x) {
  const std::vector<graph::Tensor> first = tensorsOf(in, x[1], "each part of a scan's state");
  const std::vector<graph::Tensor> xs = tensorsOf(in, x[2], "each input of a scan");
  graph::ScanBuilder scan(in.builder(), countSteps(xs, x[4]), decide(x[3]));
  for (graph::Tensor part : first)
    scan.carry(part);
  for (graph::Tensor input : xs)
    scan.slice(input);
  const Value state = listOf(in, scan.arguments().take_front(first.size()));
  const Value inputs = listOf(in, scan.arguments().drop_front(first.size()));

  in.trace().scans.push_back(&scan);
  const llvm::scope_exit leave([&] { in.trace().scans.pop_back(); });
  const Value returned = in.call(x[0], {{state, inputs}});
  const auto &pair = expectSequence(returned, "what a cell returns");
  if (pair.size() != 2)
    throw Refusal("the cell of a scan returns a pair: the next state and the step's output");
  const std::vector<graph::Tensor> next = tensorsOf(in, pair[0], "each part of the next state");
  if (next.size() != first.size())
    throw Refusal("the cell takes {} tensors as its state, but returns {}", first.size(),
                  next.size());
  for (auto [index, before, after] : llvm::enumerate(first, next)) {
    if (before.type() != after.type())
      throw Refusal("a scan's state keeps its shape and type, but the cell turns {} into {}",
                    before.str(), after.str());
    scan.setNext(index, after);
  }
  const std::vector<graph::Tensor> outputs = tensorsOf(in, pair[1], "each output of a cell");
  // This refuses a stack with too many elements. The backward pass stacks the state too.
  for (const graph::Tensor &step : llvm::concat<const graph::Tensor>(first, outputs))
    graph::tensorTypeOf(step.type().getContext(),
                        graph::specOf(graph::stackedTypeOf(step.type(), scan.steps)));
  for (graph::Tensor output : outputs)
    scan.addStack(output);
  moveChecksOut(scan);

  const mlir::ValueRange results = scan.finish().getResults();
  return in.heap.tuple({listOf(in, results.take_front(first.size())),
                        listOf(in, results.slice(first.size(), outputs.size()))});
}

} // namespace

void defineScan(Heap &heap, Scope &scope) {
  define(heap, scope, "scan(cell, state, xs, reverse, length)", scan);
}

} // namespace dtc::lang
