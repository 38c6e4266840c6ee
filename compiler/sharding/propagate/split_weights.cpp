#include "compiler/sharding/passes.h"
#include "compiler/sharding/propagate/insert_reshards.h"
#include "compiler/sharding/propagate/programs.h"
#include "compiler/sharding/propagate/stored_state.h"
#include "compiler/sharding/propagate/strand.h"
#include "dialects/graph/casts.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_SPLITWEIGHTS
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;
using Choice = PlacementSolver::Choice;
using Verdict = StrandTracer::Verdict;

bool isForward(Operation *op) { return phaseOf(op) == Phase::Forward; }

/// Where the axes that come later will split the batch.
PlacementSolver findRows(ProgramOp program) {
  // With more ranks than rows, no split is even, so each names all the rows.
  auto axis = AxisAttr::get(program.getContext(), kDataAxis, program.getBatchSize() + 1, 0);
  PlacementSolver rows(*program.getBody(), axis);
  splitRows(program, rows);
  return rows;
}

/// Places one program along the tensor axis. A region is a strand that splits weights: the hidden
/// units of an MLP, the heads of an attention layer, a vocabulary.
class Planner {
public:
  Planner(ProgramOp program, AxisAttr axis, StoredState &stored)
      : program(program), axis(axis), stored(stored), analysis(program, stored.symbols()),
        rows(findRows(program)), solver(*program.getBody(), axis, /*splitsTables=*/true) {}

  void run() {
    bool trains = program.getKind() == ProgramKind::Train;
    if (trains) {
      chooseRegions();
      placeRemainingPins(/*onlyIfUsed=*/true);
    }
    followPlacedWeights();
    if (trains) {
      stored.placeFollowers(program, solver);
      placeRemainingPins(/*onlyIfUsed=*/false);
    }
    for (StateOp state : program->getParentOfType<ModuleOp>().getOps<StateOp>())
      stored.place(state, ReplicatedAttr::get(program.getContext()));
    stored.fixAccesses(program, solver);
    solver.spreadSplits(setsState);
    // Some gradients, such as an embedding's, meet their weights only in the update.
    solver.pullSplits([](Operation *op) { return phaseOf(op) == Phase::Backward; });
    solver.spreadSplits(setsState);
    addUpTerms();
    splitBetweenRegions();
    addUpTerms();
    solver.deferSums(setsState);

    auto isForced = [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return !setsState(user) && user->getNumResults() > 0 &&
             !betweenRegions.contains(use.get().getDefiningOp()) &&
             (solver.isOpen(user) || analysis.isWeight(use.get()));
    };
    insertReshards(*program.getBody(), solver, {.regathers = true, .isForced = isForced});
  }

private:
  //===--- Regions ---===//

  /// Tries every dimension of the forward pass, and takes the strands that move the fewest bytes
  /// for the arithmetic that they save, as long as they share no weight or heavy op.
  void chooseRegions() {
    StrandTracer tracer(solver, analysis);
    SmallVector<std::pair<double, Strand>, 0> candidates;
    auto judge = [&](Operation *op, const Choice &choice) {
      if (auto read = dyn_cast<ReadOp>(op); read && !holdsWeights(stored.of(read)))
        return Verdict::Skip;
      return fitsRegion(op, choice) ? Verdict::Join : Verdict::Abandon;
    };
    for (Operation &op : llvm::make_filter_range(*program.getBody(),
                                                 [](Operation &op) { return isForward(&op); })) {
      for (Value result : op.getResults()) {
        for (SplitAttr split : splitsBesideRows(result)) {
          std::optional<Strand> strand = tracer.trace({{result, split}}, judge);
          if (!strand || !isWorthSplitting(*strand))
            continue;
          double cost = strand->bytesMoved(solver) / std::max(strand->flopsSaved(), 1.0);
          candidates.emplace_back(cost, std::move(*strand));
        }
      }
    }
    llvm::stable_sort(candidates, llvm::less_first());
    for (const auto &[cost, strand] : candidates)
      adopt(strand);
  }

  bool fitsRegion(Operation *op, const Choice &choice) const {
    auto read = dyn_cast<ReadOp>(op);
    if (!read)
      return !cutsRows(op, choice) && (!analysis.isLayer(op) || cutsWeight(op, choice));
    StateOp state = stored.of(read);
    auto split = cast<SplitAttr>(choice.results.front());
    if (stored.isPlaced(state))
      return placementOf(state) == split;
    if (std::optional<int64_t> pin = pinnedDim(state, kTensorAxis))
      return pin == split.getDim();
    return holdsWeights(state) && pinnedDim(state, kExpertAxis) != split.getDim();
  }

  /// A region must split the outputs of a heavy op, or a table that is long rather than wide. To
  /// split only a layer's inputs would save little, at the price of summing all its outputs.
  bool isWorthSplitting(const Strand &strand) const {
    return llvm::any_of(strand.choices, [&](const auto &entry) {
      const auto &[op, choice] = entry;
      if (!isForward(op))
        return false;
      if (isHeavy(op))
        return !choice.leavesTerms();
      if (!choice.leavesTerms() || op->getNumOperands() < 2 || !cutsWeight(op, choice))
        return false;
      auto split = dyn_cast<SplitAttr>(choice.operands.front());
      DimsRef table = shapeOf(op->getOperand(0));
      int64_t length = split ? table[split.getDim()] : 1;
      return length >= 2 * (product(table) / length);
    });
  }

  void adopt(const Strand &strand) {
    if (!strand.tryToFix(solver))
      return;
    for (const auto &[op, choice] : strand.choices)
      if (auto read = dyn_cast<ReadOp>(op))
        stored.place(stored.of(read), choice.results.front());
  }

  /// Those that no region has honoured. A weight that the model does not use may yet follow one
  /// that it does, as a master follows its copy.
  void placeRemainingPins(bool onlyIfUsed) {
    auto place = [&](StateOp state) {
      if (std::optional<int64_t> dim = pinnedDim(state, kTensorAxis))
        stored.place(state, *dim == kNoDim ? Placement(ReplicatedAttr::get(state.getContext()))
                                           : splitAlong(state.getType(), *dim, axis));
    };
    if (!onlyIfUsed)
      return (void)llvm::for_each(program->getParentOfType<ModuleOp>().getOps<StateOp>(), place);
    for (ReadOp read : program.getOps<ReadOp>())
      if (!llvm::all_of(read->getUsers(), setsState))
        place(stored.of(read));
  }

  /// Grows regions around the split weights that have none in this program yet.
  void followPlacedWeights() {
    SmallVector<StrandTracer::End> seeds;
    for (ReadOp read : program.getOps<ReadOp>())
      if (auto split = dyn_cast<SplitAttr>(placementOf(stored.of(read))))
        seeds.emplace_back(read, split);
    adopt(*StrandTracer(solver, analysis).trace(seeds, [&](Operation *op, const Choice &choice) {
      return solver.isOpen(op) && fitsRegion(op, choice) ? Verdict::Join : Verdict::Skip;
    }));
  }

  //===--- Between the regions ---===//

  /// Only ops that take nothing but terms; the others had better wait for the sequence's split.
  /// Activations that mixed precision rounds are rounded first, and so travel in 16 bits.
  void addUpTerms() {
    Placement sum = PendingAttr::get(axis.getContext(), axis, Reduction::Sum);
    SmallVector<Operation *> widenings;
    for (Operation &op : *program.getBody()) {
      auto isTerm = [&](Value operand) {
        return solver.placementOf(operand) == sum && operand.hasOneUse() &&
               (phaseOf(operand) == phaseOf(&op) || isa<AccumulateOp>(op));
      };
      if (!solver.isOpen(&op) || setsState(&op) || op.getNumOperands() == 0 ||
          !llvm::all_of(op.getOperands(), isTerm) || !worksOnTerms(&op) ||
          (isNarrowing(&op) && !isa<SplitAttr>(rows.placementOf(op.getResult(0)))))
        continue;
      solver.fix(&op, {SmallVector<Placement, 2>(op.getNumOperands(), sum), {sum}});
      if (isWidening(&op))
        widenings.push_back(&op);
    }
    for (Operation *op : widenings)
      if (!op->hasOneUse() || solver.demandOf(*op->use_begin()) != sum)
        solver.reopen(op);
  }

  /// A region ends in an all-reduce, which is a scatter and a gather. The norms and residuals up to
  /// the next region can run between those halves, split along an index that the layers only pass
  /// through: the sequence.
  void splitBetweenRegions() {
    StrandTracer tracer(solver, analysis);
    auto judge = [&](Operation *op, const Choice &choice) {
      if (cutsRows(op, choice) || (analysis.isLayer(op) && cutsWeight(op, choice)))
        return Verdict::Abandon;
      return solver.isOpen(op) && !isa<ReadOp>(op) ? Verdict::Join : Verdict::Skip;
    };
    for (Value sum : sumsOfRegions()) {
      for (SplitAttr split : splitsBesideRows(sum)) {
        std::optional<Strand> strand = tracer.trace({{sum, split}}, judge);
        if (strand && strand->bytesMoved(solver) < strand->bytesSaved() && strand->tryToFix(solver))
          betweenRegions.insert_range(llvm::make_first_range(strand->choices));
      }
    }
  }

  SmallVector<Value> sumsOfRegions() {
    auto isPending = [&](Value value) { return isa<PendingAttr>(solver.placementOf(value)); };
    SmallVector<Value> sums;
    for (Operation &op : *program.getBody()) {
      if (op.getNumResults() != 1 || !isPending(op.getResult(0)) || setsState(&op) ||
          llvm::none_of(op.getOperands(), [&](Value x) { return analysis.isWeight(x); }))
        continue;
      Value sum = op.getResult(0);
      while (sum.hasOneUse() && isa<PendingAttr>(solver.demandOf(*sum.use_begin())))
        sum = sum.user_begin()->getResult(0);
      sums.push_back(sum);
    }
    return sums;
  }

  //===--- Questions about a choice ---===//

  /// One for each dimension, and for what lies on either side of rows that are folded into one.
  SmallVector<SplitAttr> splitsBesideRows(Value value) const {
    auto batch = dyn_cast<SplitAttr>(rows.placementOf(value));
    SmallVector<SplitAttr> splits;
    auto add = [&](DimPart part) {
      if (part.size > 1)
        splits.push_back(SplitAttr::of(axis, part));
    };
    for (int64_t dim : range(0, typeOf(value).getRank())) {
      int64_t length = shapeOf(value)[dim];
      if (!batch || batch.getDim() != dim) {
        add({dim, length});
        continue;
      }
      add({dim, length / batch.getPart().period(), batch.getPart().period()});
      add({dim, batch.getStride()});
    }
    return splits;
  }

  bool cutsRows(Operation *op, const Choice &choice) const {
    return llvm::any_of(op->getResults(), [&](OpResult result) {
      auto split = dyn_cast<SplitAttr>(choice.results[result.getResultNumber()]);
      auto batch = dyn_cast<SplitAttr>(rows.placementOf(result));
      return split && batch && !areDisjoint(split.getPart(), batch.getPart());
    });
  }

  bool cutsWeight(Operation *op, const Choice &choice) const {
    return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
      return analysis.isWeight(operand.get()) &&
             isa<SplitAttr>(choice.operands[operand.getOperandNumber()]);
    });
  }

  ProgramOp program;
  AxisAttr axis;
  StoredState &stored;
  WeightAnalysis analysis;
  PlacementSolver rows, solver;
  DenseSet<Operation *> betweenRegions;
};

struct SplitWeights : impl::SplitWeightsBase<SplitWeights> {
  using SplitWeightsBase::SplitWeightsBase;

  void runOnOperation() override {
    if (ranks < 2) {
      getOperation().emitError("needs at least two ranks");
      return signalPassFailure();
    }
    auto axis = AxisAttr::get(&getContext(), kTensorAxis, ranks, kNoDim);
    addAxis(getOperation(), axis);
    StoredState stored(getOperation());
    stored.placeStacks(axis);
    for (ProgramOp program : programsInOrder(getOperation())) {
      copyPerUse(*program.getBody());
      Planner(program, axis, stored).run();
    }
    if (llvm::none_of(getOperation().getOps<StateOp>(),
                      [](StateOp state) { return isa<SplitAttr>(placementOf(state)); }))
      emitWarning(UnknownLoc::get(&getContext()))
          << "parallel.tensor splits nothing: the model has no layer or table whose weight can be "
             "split, so each group of "
          << ranks.getValue() << " ranks does the work of one";
  }
};

} // namespace
} // namespace dtc
