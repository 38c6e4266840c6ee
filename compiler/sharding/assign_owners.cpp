// Lays an optimizer's stacks of jobs out over the ranks.
//
// The import knows no mesh. It gives a stack one entry for each job and a blank one, and says what
// a job costs. This pass chooses a row of *slots* for the stack, equally many for each rank. Take
// the jobs a, b, c and the cheaper d, on two ranks:
//
//   imported       slots           rank 0    rank 1
//   [a, b, c, _]   [a, c, b, _]    a, c      b
//   [d, _]         [_, d]                    d, since it has less work so far
//
// The jobs' dimension is then followed through the factors of every op on the stack, and gets the
// length of the slots. Sharding splits it like any other dimension, so the update is still the same
// program on every rank. An op that mixes the entries gets them back in the imported order.
#include "compiler/analysis/parts.h"
#include "compiler/sharding/passes.h"
#include "dialects/graph/origin.h"

#include <map>

using namespace mlir;

namespace dtc {
#define GEN_PASS_DEF_ASSIGNOWNERS
#include "compiler/sharding/passes.h.inc"

namespace {

using namespace dist;
using namespace graph;

struct Slots {
  /// Also the number of the blank entry.
  int64_t jobs;
  /// The entry that each slot holds.
  Dims entries;
  /// Otherwise every rank runs every job.
  bool isDistributed;

  /// A slot of each entry, or -1 if the blank one has none.
  Dims inverse() const {
    Dims slots(jobs + 1, -1);
    for (auto [slot, entry] : llvm::enumerate(entries))
      slots[entry] = static_cast<int64_t>(slot);
    return slots;
  }
  bool operator==(const Slots &) const = default;
};

/// Chooses the slots of all stacks in turn, and evens out the work of the ranks.
class Balancer {
public:
  explicit Balancer(int64_t ranks) : ranks(ranks), loads(ranks) {}

  const Slots &slotsOf(JobsAttr group, int64_t jobs) {
    const double fraction = group.getFraction().getValueAsDouble(),
                 all = static_cast<double>(ranks);
    const double wanted = fraction > 1 ? fraction : std::ceil(fraction * all - 0.5);
    const auto copies = static_cast<int64_t>(std::fmin(std::fmax(wanted, 1), all));
    auto [known, isNew] =
        chosen.try_emplace({group.getGroup(), jobs, copies}, Slots{jobs, range(0, jobs), false});
    if (isNew && copies < ranks)
      known->second = distribute(jobs, group.getCost(), copies);
    return known->second;
  }

private:
  /// The ranks form teams of `copies`, the idlest first, and the teams take the jobs in turn.
  Slots distribute(int64_t jobs, int64_t cost, int64_t copies) {
    Dims idlest = range(0, ranks);
    llvm::stable_sort(idlest, [&](int64_t a, int64_t b) { return loads[a] < loads[b]; });
    const int64_t teams = ranks / copies, depth = llvm::divideCeilSigned(jobs, teams);
    Slots slots = {jobs, Dims(ranks * depth, jobs), true};
    for (int64_t job = 0; job < jobs; ++job) {
      for (int64_t rank : ArrayRef(idlest).slice(job % teams * copies, copies)) {
        slots.entries[rank * depth + job / teams] = job;
        loads[rank] += static_cast<double>(cost);
      }
    }
    return slots;
  }

  int64_t ranks;
  std::vector<double> loads;
  std::map<std::tuple<int64_t, int64_t, int64_t>, Slots> chosen;
};

using SlotsByGroup = DenseMap<JobsAttr, const Slots *>;

SlotsByGroup chooseSlots(ModuleOp module, Balancer &balancer) {
  llvm::MapVector<JobsAttr, int64_t> groups;
  auto note = [&](JobsAttr group, Type stack) {
    groups[group] = cast<ShapedType>(stack).getDimSize(0) - 1;
  };
  module.walk([&](Operation *op) {
    if (auto stack = dyn_cast<StackOp>(op))
      note(stack.getJobs(), stack.getType());
    else if (auto unstack = dyn_cast<UnstackOp>(op))
      note(unstack.getJobs(), unstack.getInput().getType());
    else if (auto state = dyn_cast<StateOp>(op); state && jobsOf(state))
      note(jobsOf(state), state.getType());
  });
  // Groups are numbered from the dearest on, so that cheap jobs fill the gaps that dear ones leave.
  auto sorted = groups.takeVector();
  std::ranges::stable_sort(sorted, {}, [](const std::pair<JobsAttr, int64_t> &entry) {
    return std::pair(entry.first.getFraction().getValueAsDouble(), entry.first.getGroup());
  });
  SlotsByGroup slots;
  for (auto [group, jobs] : sorted)
    slots[group] = &balancer.slotsOf(group, jobs);
  return slots;
}

RankedTensorType withSlots(RankedTensorType type, DimPart entries, const Slots &slots) {
  Dims shape(type.getShape());
  shape[entries.dim] = shape[entries.dim] / entries.size * std::ssize(slots.entries);
  return type.clone(shape);
}

Tensor indices(graph::Builder &b, DimsRef values) {
  auto type = RankedTensorType::get({std::ssize(values)}, b.getI64Type());
  return literal(b, DenseElementsAttr::get(type, values));
}

/// The given positions of a part of `x`.
Tensor pickEntries(Tensor x, DimPart part, DimsRef positions) {
  const int64_t inner = part.stride * product(x.shape().drop_front(part.dim + 1));
  const int64_t outer = product(x.shape()) / (part.size * inner);
  Dims shape(x.shape());
  shape[part.dim] = shape[part.dim] / part.size * std::ssize(positions);
  const Tensor table = transpose(reshape(x, {outer, part.size, inner}), {1, 0, 2});
  const Tensor picked = gather(table, indices(x.builder(), positions), /*batchDims=*/0);
  return reshape(transpose(picked, {1, 0, 2}), shape);
}

/// A kernel that joins tensors tests each of them for every element, so many are joined in rounds.
Tensor concatInRounds(SmallVector<Tensor> parts) {
  constexpr size_t kMostJoined = 16;
  while (parts.size() > 1) {
    SmallVector<Tensor> joined;
    for (size_t first = 0; first < parts.size(); first += kMostJoined)
      joined.push_back(concat(ArrayRef(parts).drop_front(first).take_front(kMostJoined), 0));
    parts = std::move(joined);
  }
  return parts.front();
}

Value distributed(Tensor x, const Slots &slots) {
  return slots.isDistributed ? DistributeOp::create(x.builder(), x.type(), x.value()).getResult()
                             : x.value();
}

/// Gives the stacks of one program their slots.
class StackRewriter {
public:
  StackRewriter(const SlotsByGroup &groups, const DenseMap<StringAttr, const Slots *> &states)
      : groups(groups), states(states) {}

  void run(ProgramOp program) {
    // Factors speak of the imported shapes, so all of them are asked before any shape changes.
    for (Operation &op : *program.getBody())
      follow(&op);
    for (auto &[value, stacked] : stacks)
      Value(value).setType(withSlots(typeOf(value), stacked.entries, *stacked.slots));
    for (auto [operand, wanted] : mismatches) {
      graph::Builder b(originOf(operand->getOwner()), operand->getOwner());
      operand->set(
          (wanted ? layOut(b, operand->get(), *wanted) : asImported(b, operand->get())).value());
    }
    for (StackOp op : llvm::to_vector(program.getOps<StackOp>()))
      replace(op, lower(op));
    for (UnstackOp op : llvm::to_vector(program.getOps<UnstackOp>()))
      replace(op, op->use_empty() ? Value() : lower(op));
  }

private:
  /// Where the jobs lie in a tensor, and the slots that they get.
  struct Stacked {
    DimPart entries;
    const Slots *slots;

    bool operator==(const Stacked &other) const {
      return entries == other.entries && *slots == *other.slots;
    }
  };

  static Stacked whole(const Slots *slots) { return {{.size = slots->jobs + 1}, slots}; }

  static void replace(Operation *op, Value value) {
    if (value)
      op->getResult(0).replaceAllUsesWith(value);
    op->erase();
  }

  std::optional<Stacked> stackIn(Value value) const {
    auto found = stacks.find(value);
    return found == stacks.end() ? std::nullopt : std::optional(found->second);
  }

  void follow(Operation *op) {
    SmallVector<std::optional<Stacked>> wanted(op->getNumOperands());
    auto ofState = [&](auto access) -> std::optional<Stacked> {
      const Slots *slots = states.lookup(access.getStateAttr().getAttr());
      return slots ? std::optional(whole(slots)) : std::nullopt;
    };
    if (auto stack = dyn_cast<StackOp>(op))
      stacks[op->getResult(0)] = whole(groups.at(stack.getJobs()));
    else if (auto unstack = dyn_cast<UnstackOp>(op))
      wanted.front() = whole(groups.at(unstack.getJobs()));
    else if (auto write = dyn_cast<WriteOp>(op))
      wanted.front() = ofState(write);
    else if (auto read = dyn_cast<ReadOp>(op); read && ofState(read))
      stacks[op->getResult(0)] = *ofState(read);
    else
      followFactor(op, wanted);
    for (auto [operand, stacked] : llvm::zip_equal(op->getOpOperands(), wanted))
      if (stackIn(operand.get()) != stacked)
        mismatches.emplace_back(&operand, stacked);
  }

  /// Lets `op` work on the slots of its first operand that is a stack, if its factors allow that.
  void followFactor(Operation *op, MutableArrayRef<std::optional<Stacked>> wanted) {
    OpOperand *first = llvm::find_if(
        op->getOpOperands(), [&](OpOperand &operand) { return stacks.contains(operand.get()); });
    if (first == op->getOpOperands().end())
      return;
    const Stacked stacked = stacks.at(first->get());
    const std::optional<Cut> cut = cutThrough(op, first->getOperandNumber(), stacked.entries);
    // Only these two reductions give the same however often an entry is repeated.
    if (!cut || op->getNumRegions() > 0 ||
        (cut->reduction && cut->reduction != Reduction::Max && cut->reduction != Reduction::Min))
      return;
    for (auto [operand, part] : llvm::zip(wanted, cut->parts))
      if (part)
        operand = Stacked{*part, stacked.slots};
    for (OpResult result : op->getResults())
      if (const std::optional<DimPart> part = cut->parts[tensorIndexOf(result)])
        stacks[result] = {*part, stacked.slots};
  }

  /// `value` with one entry for each job in turn, and a blank one of zeros.
  Tensor asImported(graph::Builder &b, Value value) const {
    const std::optional<Stacked> stacked = stackIn(value);
    if (!stacked)
      return {b, value};
    const auto [entries, slots] = *stacked;
    const DimPart held = {entries.dim, std::ssize(slots->entries), entries.stride};
    return maskFrom(pickEntries({b, value}, held, slots->inverse()), entries,
                    integer(b, slots->jobs), Reduction::Sum);
  }

  /// `value` with the slots of `wanted`. A broadcast, or a constant with an element for each entry,
  /// is built again at the new length, so that nothing is gathered when the step runs.
  Tensor layOut(graph::Builder &b, Value value, Stacked wanted) const {
    const Dims &entries = wanted.slots->entries;
    if (stacks.contains(value))
      return pickEntries(asImported(b, value), wanted.entries, entries);
    const RankedTensorType type = withSlots(typeOf(value), wanted.entries, *wanted.slots);
    Operation *op = value.getDefiningOp();
    if (auto table = dyn_cast<ConstantOp>(op);
        table && typeOf(value).getNumElements() == wanted.entries.size) {
      auto elements = llvm::to_vector(table.getValue().getValues<Attribute>());
      auto picked = llvm::map_to_vector(entries, [&](int64_t entry) { return elements[entry]; });
      return literal(b, DenseElementsAttr::get(type, picked));
    }
    const std::optional<Cut> cut =
        isa<View, MapOp>(op) ? cutThrough(op, op->getNumOperands(), wanted.entries) : std::nullopt;
    if (!cut || isa<SliceOp>(op))
      return pickEntries({b, value}, wanted.entries, entries);
    SmallVector<Value> operands;
    for (auto [operand, part] : llvm::zip(op->getOperands(), cut->parts))
      operands.push_back(part ? layOut(b, operand, {*part, wanted.slots}).value() : operand);
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    return {b, copy->getResult(0)};
  }

  /// The stack that `op` only takes apart and joins again in the same slots, or null.
  Value restackedBy(StackOp op) const {
    const Slots &slots = *groups.at(op.getJobs());
    Value stack;
    int64_t next = 0;
    for (Value input : op.getInputs()) {
      auto source = input.getDefiningOp<UnstackOp>();
      if (!source || source.getFirst() != next || (stack && source.getInput() != stack) ||
          *groups.at(source.getJobs()) != slots)
        return nullptr;
      stack = source.getInput();
      next += shapeOf(input).front();
    }
    return stack;
  }

  Value lower(StackOp op) const {
    if (Value same = restackedBy(op))
      return same;
    const Slots &slots = *groups.at(op.getJobs());
    graph::Builder b(originOf(op), op);
    SmallVector<Tensor> parts;
    for (Value input : op.getInputs())
      parts.emplace_back(b, input);
    if (llvm::is_contained(slots.entries, slots.jobs))
      parts.push_back(broadcastTo(constant(b, 0.0, op.getType().getElementType()),
                                  join({{1}, op.getType().getShape().drop_front()})));
    Tensor stack = concatInRounds(std::move(parts));
    if (slots.entries != range(0, slots.jobs))
      stack = gather(stack, indices(b, slots.entries), /*batchDims=*/0);
    return distributed(stack, slots);
  }

  Value lower(UnstackOp op) {
    const Slots &slots = *groups.at(op.getJobs());
    Dims &slotOfEntry = inverses[&slots];
    if (slotOfEntry.empty())
      slotOfEntry = slots.inverse();
    // The indices are data, so that equal runs share one kernel. The extra one keeps a single index
    // from becoming a number in the kernel's code.
    const int64_t length = op.getType().getDimSize(0);
    const Dims wanted = join({DimsRef(slotOfEntry).slice(op.getFirst(), length), {-1}});
    graph::Builder b(originOf(op), op);
    const Tensor stack(b, distributed({b, op->getOperand(0)}, slots));
    return gather(stack, sliceAlong(indices(b, wanted), 0, 0, length), /*batchDims=*/0);
  }

  const SlotsByGroup &groups;
  const DenseMap<StringAttr, const Slots *> &states;
  DenseMap<Value, Stacked> stacks;
  /// The operands that do not arrive as their owners need them: in these slots, or as imported.
  SmallVector<std::pair<OpOperand *, std::optional<Stacked>>> mismatches;
  DenseMap<const Slots *, Dims> inverses;
};

void giveSlots(StateOp state, const Slots &slots) {
  state.setType(
      withSlots(cast<RankedTensorType>(state.getType()), {.size = slots.jobs + 1}, slots));
  if (ArrayAttr names = state.getMembersAttr()) {
    auto members = llvm::map_to_vector(slots.entries, [&](int64_t entry) { return names[entry]; });
    state.setMembersAttr(ArrayAttr::get(state.getContext(), members));
  }
  state.setDistributed(slots.isDistributed);
  setJobs(state, nullptr);
}

struct AssignOwners : impl::AssignOwnersBase<AssignOwners> {
  using AssignOwnersBase::AssignOwnersBase;

  void runOnOperation() override {
    if (ranks < 1 || dataRanks < 1) {
      getOperation().emitError("needs at least one rank");
      return signalPassFailure();
    }
    getOperation().walk([&](ScalarOp scalar) {
      if (scalar.getName() != "ranks" && scalar.getName() != "data_ranks")
        return;
      graph::Builder b(originOf(scalar), scalar);
      scalar.replaceAllUsesWith(
          integer(b, scalar.getName() == "ranks" ? ranks : dataRanks).value());
      scalar.erase();
    });

    Balancer balancer(ranks);
    const SlotsByGroup groups = chooseSlots(getOperation(), balancer);
    if (groups.empty())
      return;
    DenseMap<StringAttr, const Slots *> states;
    for (StateOp state : getOperation().getOps<StateOp>())
      if (JobsAttr group = jobsOf(state))
        giveSlots(state, *(states[state.getSymNameAttr()] = groups.at(group)));
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      StackRewriter(groups, states).run(program);
  }
};

} // namespace
} // namespace dtc
