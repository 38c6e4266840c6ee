#include "frontends/step/optimizer_state.h"

#include "dialects/dist/dist.h"
#include "dialects/graph/origin.h"
#include "frontends/lang/eval/copy_ops.h"
#include "frontends/step/parameter_sums.h"

namespace dtc {

OptimizerState::OptimizerState(mlir::ModuleOp module, graph::Builder &train)
    : program(graph::ProgramOp::find(module, graph::ProgramKind::Init)),
      init(graph::Builder::atBlockEnd(graph::originOf(program), program.getBody())), train(train) {
  for (auto write : program.getOps<graph::WriteOp>())
    firstValues[write.getState()] = write.getValue();
}

void OptimizerState::add(const lang::Trace::Slot &slot) {
  if (firstValues.contains(slot.state))
    throw lang::Error("the state '{}' is declared twice", slot.state);
  init.setOrigin(graph::originOf(slot.first).withPhase(graph::Phase::Forward));
  mlir::Value first = lang::copyOps(init, slot.first, copies, [&](mlir::Operation *op) {
    auto scalar = mlir::dyn_cast<graph::ScalarOp>(op);
    if (mlir::isa<graph::GradientOp, graph::InputOp>(op) || ParameterSums::isStandIn(op) ||
        (scalar && scalar.getName() == "step"))
      throw lang::Error("the first value of '{}' cannot depend on the gradient, the rate, a sum "
                        "over parameters or a random draw; use where(step == 1, ...)",
                        slot.state);
    auto read = mlir::dyn_cast<graph::ReadOp>(op);
    return read ? firstValues.lookup(read.getState()) : nullptr;
  });
  mlir::OpBuilder declarations(program);
  auto state =
      graph::StateOp::create(declarations, init.getLoc(), slot.state, graph::Role::Optimizer,
                             graph::typeOf(first), /*trainable=*/false, nullptr, nullptr);
  if (!slot.members.empty())
    state.setMembersAttr(init.getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(slot.members)));
  dist::setJobs(state, mlir::cast_if_present<dist::JobsAttr>(slot.jobs));
  graph::WriteOp::create(init, slot.state, first);
  firstValues[slot.state] = first;
  graph::WriteOp::create(train, slot.state, slot.next);
}

} // namespace dtc
