#include "compiler/sharding/propagate/borders.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace dist;
using namespace graph;

class Borders {
public:
  Borders(const InlinedView &view, const PlacementSolver &solver)
      : view(view), solver(solver), whole(ReplicatedAttr::get(solver.getAxis().getContext())) {}

  /// A value crosses as it is, so that its users reshard it as they would without a function. There
  /// are two exceptions, in which it is resharded before it crosses. A pending sum is reduced where
  /// it arises. And a value that all calls share is resharded once, and not once for each.
  Placement crossing(Value value, ArrayRef<OpOperand *> uses, bool isShared) const {
    const Placement held = solver.placementOf(view.sourcesOf(value).front());
    if (uses.empty() || (!isShared && !isa<PendingAttr>(held)))
      return held;
    // The next block counts for more than what follows the last one.
    auto inBlocks =
        llvm::filter_to_vector(uses, [](OpOperand *use) { return isInFunction(use->getOwner()); });
    auto demands = llvm::map_to_vector(inBlocks.empty() ? uses : ArrayRef(inBlocks),
                                       [&](OpOperand *use) { return solver.demandOf(*use); });
    if (llvm::all_equal(demands))
      return demands.front();
    const bool needsWhole = isa<PendingAttr>(held) || llvm::is_contained(demands, whole);
    return needsWhole && !inBlocks.empty() ? whole : held;
  }

  /// What a stage's calls take and give. The handle comes first in both.
  PlacementSolver::Choice choiceOfCalls(const graph::Stage &stage) const {
    PlacementSolver::Choice choice = {{whole}, {whole}};
    for (OpResult input : stage.entry->getResults().drop_front()) {
      auto passed = llvm::map_range(
          stage.calls, [&](CallOp call) { return call->getOperand(input.getResultNumber()); });
      choice.operands.push_back(
          crossing(input, view.usesOf(input), stage.calls.size() > 1 && llvm::all_equal(passed)));
    }
    for (OpOperand &output : stage.exit->getOpOperands().drop_front())
      choice.results.push_back(
          crossing(output.get(), view.usesThrough(output), /*isShared=*/false));
    return choice;
  }

private:
  const InlinedView &view;
  const PlacementSolver &solver;
  Placement whole;
};

} // namespace

void placeBorders(ProgramOp program, const InlinedView &view, PlacementSolver &solver) {
  const Borders borders(view, solver);
  for (FuncOp function : program.getOps<FuncOp>()) {
    // Inside the function the roles are swapped: what a call takes, a border gives.
    PlacementSolver::Choice border;
    Operation *last = nullptr;
    for (const graph::Stage &stage : stagesOf(function)) {
      const PlacementSolver::Choice choice = borders.choiceOfCalls(stage);
      for (CallOp call : stage.calls)
        solver.fix(call, choice);
      border.results.assign(choice.operands.begin(), choice.operands.end());
      solver.fix(stage.entry, border);
      border.operands.assign(choice.results.begin(), choice.results.end());
      last = stage.exit;
    }
    border.results.resize(1);
    solver.fix(last, border);
  }
}

} // namespace dtc
