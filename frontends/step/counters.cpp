#include "frontends/step/counters.h"

namespace dtc {

using graph::Function;
using graph::Tensor;

void defineCounters(RuleRunner &runner, OptimizerState &state) {
  graph::Builder &b = runner.interpreter.builder();
  mlir::Type i64 = b.getI64Type();
  auto counter = [&](const std::string &name, llvm::function_ref<Tensor(Tensor)> advance) {
    Tensor old(b, graph::ReadOp::create(b, mlir::RankedTensorType::get({}, i64), name));
    Tensor next = advance(old);
    state.add({name, graph::integer(b, 0), next});
    return std::pair(old, next);
  };
  auto publish = [&](std::string_view name, Tensor value) {
    runner.interpreter.setGlobal(name, lang::Tensor{value, /*isNumber=*/true});
  };

  Tensor now = graph::runtimeScalar(b, "step", i64);
  publish("step", counter("optimizer/step", [](Tensor count) { return count + 1; }).second);
  publish("epoch", map(Function::Quot, {now - 1, graph::runtimeScalar(b, "steps_per_epoch", i64)}));

  // No more updates can have followed a restart than there are steps between it and the last one.
  Tensor last = counter("optimizer/last_step", [&](Tensor) { return now; }).first;
  Tensor restart = runner.interpreter.tensor(
      runner.hyperparameters.read("schedule.restart_after", 0.0), "schedule.restart_after");
  Tensor most = map(Function::Max, {last - convert(restart, i64), graph::integer(b, 0)});
  auto sinceRestart = [&](Tensor count) { return map(Function::Min, {count, most}) + 1; };
  publish("moment_step", counter("optimizer/moment_step", sinceRestart).second);
}

} // namespace dtc
