// The edges come from the operands of the scheduled ops. The kind of a temporary comes from the
// phase of its op and from what it depends on:
//
//     %w    = all-gather of a parameter          depends on parameters only     working weight
//     %y    = matmul(%x, %w)          forward    depends on the batch           activation
//     %dx   = matmul(%dy, %w)         backward                                  activation gradient
//     %term = matmul(%x, %dy)         backward   is only moved into %dw         gradient
//     %dw   = reduce-scatter(%term)   backward   is read by the update          gradient
#include "compiler/buffers/dataflow.h"

#include "compiler/analysis/aliases.h"
#include "dialects/kernel/kernel.h"
#include "dialects/transfer/transfer.h"

#include "llvm/ADT/SetVector.h"

#include <deque>

using namespace mlir;

namespace dtc {
namespace {

using graph::Phase;
using plan::ValueKind;

/// What is known of a value, or of what offload memory holds at some offset.
struct Facts {
  ValueKind kind() const {
    if (!producer)
      return ValueKind::Batch;
    if (phase == Phase::Update)
      return ValueKind::Update;
    if (isGradient)
      return ValueKind::Gradient;
    if (dependsOnWeights && !dependsOnBatch)
      return ValueKind::WorkingWeight;
    if (phase == Phase::Backward)
      return ValueKind::ActivationGradient;
    return phase == Phase::Forward ? ValueKind::Activation : ValueKind::Recomputed;
  }

  /// The number of the command that computes it.
  std::optional<int64_t> producer;
  Phase phase = Phase::Forward;
  /// The name of the state or of the input that it is.
  StringAttr state, input;
  bool dependsOnWeights = false, dependsOnBatch = false, isGradient = false;
  /// The values that it only moves, or is an elementwise function of.
  SmallVector<Facts *, 2> terms;
};

class DataflowWriter {
public:
  DataflowWriter(const ProgramMemory &memory, ArrayRef<int64_t> commandTimes,
                 SymbolTableCollection &symbols)
      : memory(memory), commandTimes(commandTimes), symbols(symbols),
        temporaries(memory.temporaries()), occupants(temporaries.size()),
        reads(commandTimes.size()) {}

  void trace(graph::ProgramOp program) {
    for (auto state : program->getParentOfType<ModuleOp>().getOps<graph::StateOp>())
      if (state->hasAttr(plan::PlanDialect::kOffloaded))
        offloaded[state->getAttrOfType<IntegerAttr>(plan::PlanDialect::kOffset).getInt()] =
            factsOfState(state);
    traceCodeOf(program);
    // The terms of a gradient are gradients too. Each comes before the values that it enters.
    for (Facts &facts : llvm::reverse(allFacts))
      if (facts.isGradient)
        for (Facts *term : facts.terms)
          term->isGradient |= term->phase == Phase::Backward;
  }

  void write(graph::Builder &b) {
    for (auto [temporary, values] : llvm::zip_equal(temporaries, occupants)) {
      const auto &[range, type] = temporary;
      // A loop's counter and a copy that was set aside belong to no value.
      if (values.empty())
        values.push_back({});
      for (size_t i = 0; i < values.size(); ++i) {
        const int64_t first = firstCommandFrom(i == 0 ? range.first : values[i].time);
        const int64_t end =
            firstCommandFrom(i + 1 == values.size() ? range.last + 1 : values[i + 1].time);
        const Facts *facts = values[i].facts;
        if (first < end)
          plan::TemporaryOp::create(b, facts ? facts->kind() : ValueKind::Update, range.offset,
                                    first, end - 1, facts ? facts->producer.value_or(-1) : -1,
                                    cast<RankedTensorType>(type));
      }
    }
    for (auto [command, sources] : llvm::enumerate(reads))
      writeReads(b, static_cast<int64_t>(command), sources);
  }

private:
  /// A value that takes over a temporary at `time`.
  struct Occupant {
    int64_t time = 0;
    Facts *facts = nullptr;
  };

  int64_t firstCommandFrom(int64_t time) const {
    return llvm::lower_bound(commandTimes, time) - commandTimes.begin();
  }

  Facts *add(Facts facts) { return &allFacts.emplace_back(std::move(facts)); }
  Facts *factsOf(Value value) const { return factsOfValues.at(rootOf(value)); }

  Facts *factsOfState(graph::StateOp state) {
    const graph::Role role = state.getRole();
    return add({.state = state.getSymNameAttr(),
                .dependsOnWeights = role == graph::Role::Parameter || role == graph::Role::Copy});
  }

  void define(OpResult result, Facts *facts) {
    factsOfValues[result] = facts;
    if (const std::optional<size_t> temporary = memory.temporaryOf(result)) {
      // A region's results are defined after its body, but take their memory before it.
      const Occupant occupant{memory.startTimeOf(result.getOwner()), facts};
      SmallVector<Occupant, 1> &values = occupants[*temporary];
      values.insert(std::ranges::upper_bound(values, occupant.time, {}, &Occupant::time), occupant);
    }
  }

  void traceCodeOf(Operation *owner) {
    for (Operation &op : owner->getRegion(0).front())
      if (!isAlias(&op))
        traceOp(&op);
    traceCopies(memory.finalCopies(owner), memory.endTimeOf(owner));
  }

  void traceCopies(ArrayRef<ProgramMemory::Copy> copies, int64_t time) {
    for (auto [index, copy] : llvm::enumerate(copies))
      reads[firstCommandFrom(time) + index].push_back(factsOf(copy.value));
  }

  void traceOp(Operation *op) {
    if (auto control = dyn_cast<graph::Control>(op)) {
      traceCopies(memory.firstCopies(control), memory.startTimeOf(op));
      traceCodeOf(op);
      for (auto [result, value] : llvm::zip(op->getResults(), graph::yieldOf(control).getValues()))
        define(result, factsOf(value));
    } else if (auto argument = dyn_cast<graph::ArgumentOp>(op)) {
      Facts *facts = factsOf(graph::inputOf(argument));
      factsOfValues[argument] = facts;
    } else if (auto read = dyn_cast<graph::ReadOp>(op)) {
      factsOfValues[read] =
          factsOfState(symbols.lookupNearestSymbolFrom<graph::StateOp>(op, read.getStateAttr()));
    } else if (auto input = dyn_cast<graph::InputOp>(op)) {
      define(op->getOpResult(0), add({.input = input.getNameAttr(), .dependsOnBatch = true}));
    } else if (auto call = dyn_cast<kernel::CallOp>(op)) {
      const bool isGenerated = isa<kernel::LoopsOp>(call.getDefinition(symbols));
      for (unsigned i = 0; i < call.getNumCalls(); ++i)
        traceKernel(op, call.getCallInputs(i), call.getCallOutputs(i), isGenerated);
    } else if (auto collective = dyn_cast<dist::CollectiveOp>(op)) {
      for (auto [source, result] : llvm::zip_equal(collective.getInputs(), op->getResults()))
        define(result, move(op, factsOf(source)));
    } else if (auto swapIn = dyn_cast<transfer::SwapInOp>(op)) {
      define(op->getOpResult(0), move(op, offloadedAt(swapIn.getOffset())));
    } else if (auto swapOut = dyn_cast<transfer::SwapOutOp>(op)) {
      Facts *facts = move(op, factsOf(swapOut.getValue()));
      offloaded[swapOut.getOffset()] = facts;
    } else if (auto stream = dyn_cast<transfer::StreamOp>(op)) {
      for (const int64_t place : stream.getPlaces())
        if (place != transfer::StreamOp::kInArena)
          compute(op, offloadedAt(place));
      traceKernel(op, op->getOperands(), op->getResults(), /*isGenerated=*/true);
    } else {
      for (OpResult result : op->getResults())
        define(result, add({}));
    }
  }

  Facts *offloadedAt(int64_t offset) {
    Facts *facts = offloaded.lookup(offset);
    return facts ? facts : add({});
  }

  /// Notes that the commands of `op` read `sources`, and returns the facts of what they compute.
  Facts compute(Operation *op, ArrayRef<Facts *> sources) {
    const int64_t time = memory.startTimeOf(op);
    Facts facts{.phase = graph::phaseOf(op)};
    for (int64_t command = firstCommandFrom(time), end = firstCommandFrom(time + 1); command < end;
         ++command) {
      llvm::append_range(reads[command], sources);
      facts.producer = command;
    }
    for (Facts *source : sources) {
      facts.dependsOnWeights |= source->dependsOnWeights;
      facts.dependsOnBatch |= source->dependsOnBatch;
      source->isGradient |= facts.phase == Phase::Update && source->phase == Phase::Backward;
    }
    return facts;
  }

  Facts *move(Operation *op, Facts *source) {
    Facts *facts = add(compute(op, source));
    facts->terms = {source};
    return facts;
  }

  void traceKernel(Operation *op, ValueRange inputs, ResultRange outputs, bool isGenerated) {
    const Facts computed =
        compute(op, llvm::map_to_vector(inputs, [&](Value input) { return factsOf(input); }));
    for (OpResult output : outputs) {
      Facts *facts = add(computed);
      // A library's kernel is elementwise only in an addend, which it writes over.
      for (Value input : inputs)
        if (graph::typeOf(input).getNumElements() == graph::typeOf(output).getNumElements() &&
            (isGenerated || memory.temporaryOf(rootOf(input)) == memory.temporaryOf(output)))
          facts->terms.push_back(factsOf(input));
      define(output, facts);
    }
  }

  static void writeReads(graph::Builder &b, int64_t command, ArrayRef<Facts *> sources) {
    llvm::SmallSetVector<int64_t, 8> producers;
    llvm::SmallSetVector<Attribute, 8> states, inputs;
    for (const Facts *source : sources)
      if (source->producer)
        producers.insert(*source->producer);
      else if (source->state)
        states.insert(source->state);
      else if (source->input)
        inputs.insert(source->input);
    if (!producers.empty() || !states.empty() || !inputs.empty())
      plan::ReadsOp::create(b, command, producers.getArrayRef(),
                            b.getArrayAttr(states.getArrayRef()),
                            b.getArrayAttr(inputs.getArrayRef()));
  }

  const ProgramMemory &memory;
  ArrayRef<int64_t> commandTimes;
  SymbolTableCollection &symbols;
  SmallVector<std::pair<LiveRange, Type>, 0> temporaries;
  /// For each temporary, in the order of time.
  std::vector<SmallVector<Occupant, 1>> occupants;
  /// For each command.
  std::vector<SmallVector<Facts *>> reads;
  /// In the order of their definitions.
  std::deque<Facts> allFacts;
  DenseMap<Value, Facts *> factsOfValues;
  DenseMap<int64_t, Facts *> offloaded;
};

} // namespace

void writeDataflow(graph::ProgramOp program, const ProgramMemory &memory,
                   ArrayRef<int64_t> commandTimes, SymbolTableCollection &symbols,
                   graph::Builder &b) {
  DataflowWriter writer(memory, commandTimes, symbols);
  writer.trace(program);
  writer.write(b);
}

} // namespace dtc
