// Makes a whole step out of one that was traced on a single micro-batch. That is the way for a
// model that couples examples, as batch norm does: each micro-batch then stands for a batch of its
// own.
//
//   traced                             repeated
//   %n    = sum(is_labelled)           %n    = accumulate sum(is_labelled)
//   %loss = sum(errors) / %n           %loss = sum(errors) / %n         this micro-batch's
//   contribution %g    = gradient %loss             %g    = accumulate (gradient %loss) output
//   %loss                       output accumulate %loss write @mean, %new                  write
//   @mean, carry(%new)         the next micro-batch reads %new
//
// contributions.h says how the loss and the metrics add up.
#include "compiler/batch/contributions.h"
#include "compiler/batch/draws.h"
#include "compiler/batch/micro_axis.h"
#include "compiler/batch/passes.h"
#include "dialects/graph/carried.h"
#include "dialects/graph/origin.h"

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_REPEATMICROBATCH
#include "compiler/batch/passes.h.inc"

namespace {

using namespace graph;

bool isIn(Phase phase, Operation *op) { return phaseOf(op) == phase; }

class Repeater {
public:
  explicit Repeater(ProgramOp program)
      : program(program), count(microBatchesOf(program)), rows(program),
        states(program->getParentOp()) {}

  void run() {
    SmallVector<Operation *> normalisers = findNormalisers();
    carryBuffers();
    for (Operation *op : normalisers)
      interpose(op->getResult(0), [](Tensor x) { return accumulate(Reduction::Sum, x); });
    combineOutputs();
    // Random numbers follow from positions in the whole batch.
    for (IotaOp positions : drawnPositionsIn(program))
      if (ArrayRef<DimPart> parts = rows.rowsOf(positions); !parts.empty())
        continueDraws(positions, parts.front(), parts.front().size * count, iteration);
    accumulateForUpdate();
  }

private:
  SmallVector<WriteOp> bufferWrites() {
    return llvm::filter_to_vector(program.getOps<WriteOp>(), [&](WriteOp write) {
      return states.lookup<StateOp>(write.getState()).getRole() == Role::Buffer &&
             phaseOf(write.getValue()) != Phase::Update;
    });
  }

  /// The sums over rows that depend on no parameter and go into no layer, such as the count of
  /// labels. An earlier loop computes them for the whole batch.
  SmallVector<Operation *> findNormalisers() {
    const LayerAnalysis layers(program);
    DenseSet<Operation *> feedsModel;
    for (WriteOp write : bufferWrites())
      feedsModel.insert(write.getValue().getDefiningOp());
    for (WriteOp write : program.getOps<WriteOp>())
      if (states.lookup<StateOp>(write.getState()).getPerRow())
        feedsModel.insert(write);
    SmallVector<Operation *> normalisers;
    for (Operation &op : llvm::reverse(*program.getBody())) {
      if (layers.isLayer(&op) || feedsModel.contains(&op)) {
        for (Value operand : op.getOperands())
          feedsModel.insert(operand.getDefiningOp());
        continue;
      }
      SmallVector<Cut> cuts = rows.reductionsOverRows(&op);
      if (!cuts.empty() && cuts.front().reduction == Reduction::Sum && isIn(Phase::Forward, &op) &&
          !layers.dependsOnParameters(op.getResult(0)) && rows.rowsOf(op.getResult(0)).empty())
        normalisers.push_back(&op);
    }
    return normalisers;
  }

  /// Each micro-batch sees the buffers that the one before it left.
  void carryBuffers() {
    for (WriteOp write : bufferWrites()) {
      Value next = write.getValue();
      auto b = Builder::atBlockBegin(originOf(next), program.getBody());
      Type type = next.getType();
      Value current = CarriedOp::create(b, type, ReadOp::create(b, type, write.getStateAttr()));
      for (ReadOp read : program.getOps<ReadOp>())
        if (read.getState() == write.getState() && isIn(Phase::Forward, read))
          read.getResult().replaceUsesWithIf(current, [&](OpOperand &use) {
            return use.getOwner() != current.getDefiningOp() &&
                   isIn(Phase::Forward, use.getOwner());
          });
      b.setInsertionPoint(write);
      write.getValueMutable().set(CarryOp::create(b, type, current, write.getValue()));
    }
  }

  void combineOutputs() {
    Contributions contributions(program, rows);
    GradientOp gradient = *program.getOps<GradientOp>().begin();
    gradient.getLossMutable().set(contributions.of(gradient.getLoss()));
    for (OutputOp output : program.getOps<OutputOp>()) {
      Builder b(originOf(output), output);
      if (output.getName() == "loss")
        output.getValueMutable().set(
            accumulate(Reduction::Sum, {b, contributions.of(output.getValue())}));
      else if (output->isBeforeInBlock(gradient))
        output.getValueMutable().set(contributions.wholeOf(output.getValue()));
    }
  }

  /// The update gets sums: of gradients, and of what a preconditioner takes from the backward pass.
  void accumulateForUpdate() {
    for (CountOp examples : llvm::to_vector(program.getOps<CountOp>()))
      if (isIn(Phase::Backward, examples))
        interpose(examples, [&](Tensor x) { return x * static_cast<double>(count); });
    DenseSet<Operation *> varying;
    DenseMap<Value, Value> sums;
    for (Operation &op : *program.getBody()) {
      if (isa<GradientOp>(op) || bringsRows(&op))
        varying.insert(&op);
      for (OpOperand &operand : op.getOpOperands()) {
        if (isa<AccumulateOp, CarryOp, CountOp>(op) ||
            !varying.contains(operand.get().getDefiningOp()))
          continue;
        if (!isIn(Phase::Update, &op)) {
          varying.insert(&op);
          continue;
        }
        Builder b(originOf(&op), &op);
        Value &sum = sums[operand.get()];
        if (!sum)
          sum = accumulate(Reduction::Sum, {b, operand.get()});
        operand.set(sum);
      }
    }
  }

  ProgramOp program;
  int64_t count;
  RowAnalysis rows;
  SymbolTable states;
};

struct RepeatMicroBatch : impl::RepeatMicroBatchBase<RepeatMicroBatch> {
  void runOnOperation() override {
    for (ProgramOp train : programsOf(getOperation(), ProgramKind::Train))
      if (microBatchesOf(train) > 1 && !train.getOps<GradientOp>().empty())
        Repeater(train).run();
  }
};

} // namespace
} // namespace dtc
