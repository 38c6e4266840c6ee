#include "compiler/autodiff/backward_stages.h"

using namespace mlir;

namespace dtc {

using namespace graph;

namespace {

SmallVector<Type> typesAfter(Value handle, ValueRange values) {
  return llvm::to_vector(llvm::concat<Type>(TypeRange(handle), TypeRange(values)));
}

} // namespace

BackwardStages::BackwardStages(ArrayRef<Operation *> forward, Value loss, DenseSet<Value> &varied)
    : varied(varied) {
  for (Operation *op : forward) {
    if (auto call = dyn_cast<graph::CallOp>(op))
      spreadThrough(call);
    else
      spreadVaried(op, varied);
  }
  if (!waiting.empty())
    findReached(loss);
}

/// An input of a function is varied if it is for any call.
void BackwardStages::spreadThrough(graph::CallOp call) {
  waiting.insert(call);
  Operation *entry = entryOf(call);
  bool isNew = visited.insert(entry).second;
  for (auto [operand, input] : llvm::zip_equal(call->getOperands(), entry->getResults()))
    isNew |= varied.contains(operand) && varied.insert(input).second;
  SuspendOp exit = exitOf(call);
  if (isNew)
    spreadVaried(opsOf({entry, exit, {}}), varied);
  for (auto [output, result] : llvm::zip_equal(exit->getOperands(), call->getResults()))
    if (varied.contains(output))
      varied.insert(result);
}

void BackwardStages::findReached(Value loss) {
  llvm::SetVector<Value> values;
  values.insert(loss);
  for (size_t i = 0; i < values.size(); ++i) {
    auto value = cast<OpResult>(values[i]);
    if (!varied.contains(value))
      continue;
    if (auto call = dyn_cast<graph::CallOp>(value.getOwner())) {
      OpOperand &output = exitOf(call)->getOpOperand(value.getResultNumber());
      reached.insert(&output);
      values.insert(output.get());
    } else if (auto entry = dyn_cast<EnterOp>(value.getOwner())) {
      for (Operation *caller : entry->getParentOp()->getUsers())
        values.insert(caller->getOperand(value.getResultNumber()));
    } else {
      for (OpOperand &operand : value.getOwner()->getOpOperands())
        if (carriesGradient(operand))
          values.insert(operand.get());
    }
  }
}

void BackwardStages::addToFunctions(ArrayRef<GradientOp> gradients,
                                    const ReverseSweep::Rule &rule) {
  llvm::SetVector<FuncOp> functions;
  for (graph::CallOp call : waiting)
    functions.insert(functionOf(call));
  for (FuncOp function : functions)
    addStage(function,
             llvm::filter_to_vector(gradients,
                                    [&](GradientOp op) { return op->getParentOp() == function; }),
             rule);
}

void BackwardStages::addStage(FuncOp function, ArrayRef<GradientOp> gradients,
                              const ReverseSweep::Rule &rule) {
  const Stage forward = stagesOf(function).front();
  SuspendOp exit = forward.exit;
  const SmallVector<Operation *> ops = opsOf(forward);
  Signature signature;
  SmallVector<Value> differentiated;
  for (OpOperand &output : exit->getOpOperands()) {
    if (reached.contains(&output)) {
      signature.results.push_back(output.getOperandNumber());
      differentiated.push_back(output.get());
    }
  }

  Builder b(originOf(exit), exit);
  ReverseSweep sweep(b, varied, rule);
  auto replaceResults = [&] {
    for (GradientOp gradient : gradients)
      sweep.replaceResults(gradient);
  };
  if (differentiated.empty())
    return replaceResults();
  auto entry = SuspendOp::create(b, typesAfter(exit.getHandle(), differentiated), exit.getHandle(),
                                 exit.getOutputs());
  const Origin backward = originOf(exit).withPhase(Phase::Backward);
  for (auto [output, cotangent] : llvm::zip_equal(differentiated, entry.getInputs())) {
    b.setOrigin(backward);
    sweep.add(output, cotangent);
  }
  sweep.run(ops);
  replaceResults();

  // The old suspend now ends the backward stage.
  SmallVector<Value> outputs = {entry.getNext()};
  for (OpResult input : forward.entry->getResults()) {
    if (Value gradient = sweep.gradientOf(input)) {
      signature.operands.push_back(input.getResultNumber());
      outputs.push_back(gradient);
    }
  }
  exit->setOperands(outputs);
  setOrigin(exit, backward);
  signatures[function] = std::move(signature);
}

SmallVector<Value> BackwardStages::callBackward(Builder &b, graph::CallOp forward,
                                                ArrayRef<Value> cotangents) {
  auto found = signatures.find(functionOf(forward));
  if (found == signatures.end())
    return {};
  const Signature &signature = found->second;
  waiting.remove(forward);
  b.setOrigin(originOf(forward).withPhase(Phase::Backward));
  auto inputs = llvm::map_to_vector(signature.results, [&](unsigned number) {
    return !cotangents.empty() && cotangents[number]
               ? cotangents[number]
               : fullLike({b, forward->getResult(number)}, 0).value();
  });
  auto operands = llvm::map_to_vector(signature.operands,
                                      [&](unsigned number) { return forward->getOperand(number); });
  Value handle = forward.getNext();
  auto call = graph::CallOp::create(b, typesAfter(handle, operands), handle, inputs, nullptr);
  handle.replaceAllUsesExcept(call.getNext(), call);

  SmallVector<Value> gradients(forward->getNumOperands());
  for (auto [number, gradient] : llvm::zip_equal(signature.operands, call.getOutputs()))
    gradients[number] = gradient;
  return gradients;
}

void BackwardStages::callRemaining(Builder &b) {
  for (graph::CallOp call : waiting.takeVector())
    callBackward(b, call, {});
}

} // namespace dtc
