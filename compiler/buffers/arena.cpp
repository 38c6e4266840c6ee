// Ops are numbered in their order, and that number is their *time*. The liveness analysis finds the
// last use of each value. A result then shares an allocation that exists, if it can, or gets a new
// temporary with a live range. With tensors of 64 bytes, and elementwise kernels f and h:
//
//     time   op                    allocation of the result
//     0      %x = input            temporary 0
//     1      %w = read @w          the state @w
//     2      %y = f(%x, %w)        temporary 0, since this is the last use of %x
//     3      %g = matmul(%y, %y)   temporary 1, since a product may not overwrite an operand
//     4      %v = h(%w, %g)        the state @w, since its old value is no longer needed
//     5      write @w, %v          no command, since %v is there already
//
// The live ranges are 0-3 and 3-4. They overlap, so `pack` gives them two offsets, and the arena
// takes 192 bytes with the state.
#include "compiler/buffers/arena.h"

#include "compiler/analysis/aliases.h"
#include "compiler/analysis/overwriting.h"
#include "dialects/graph/scan.h"

using namespace mlir;

namespace dtc {
namespace {

using namespace graph;

Block &codeOf(Operation *owner) { return owner->getRegion(0).front(); }

} // namespace

ResidentMemory::ResidentMemory(ModuleOp module, const Target::Memory &target) : target(target) {
  auto add = [&](Attribute key, Type type) {
    if (offsets.try_emplace(key, end).second)
      end += bytesFor(type);
  };
  for (StateOp state : module.getOps<StateOp>())
    if (!state->hasAttr(plan::PlanDialect::kOffloaded))
      add(state.getSymNameAttr(), state.getType());
  for (Block *code : blocksOf(module))
    for (ConstantOp literal : code->getOps<ConstantOp>())
      add(literal.getValue(), literal.getType());
}

ProgramMemory::ProgramMemory(ProgramOp program, const ResidentMemory &resident,
                             SymbolTableCollection &symbols)
    : resident(resident), symbols(symbols) {
  int64_t now = 0;
  numberOps(program, now);
  for (ReadOp read : program.getOps<ReadOp>())
    assign(read, {read.getStateAttr().getAttr()});
  SmallVector<Write> writes;
  for (WriteOp write : program.getOps<WriteOp>())
    writes.push_back({originOf(write), write.getValue(), {write.getStateAttr().getAttr()}});
  place(program, writes);
  temporaryBytes = pack(liveRanges);
}

void ProgramMemory::numberOps(Operation *op, int64_t &now) {
  int64_t first = isa<InputOp, ScalarOp>(op) ? 0 : now++, last = first;
  if (op->getNumRegions() > 0) {
    for (Operation &inner : codeOf(op))
      numberOps(&inner, now);
    last = now++;
  }
  intervals[op] = {first, last};
}

void ProgramMemory::findLastUses(Operation *owner) {
  for (Operation &op : codeOf(owner)) {
    if (isAlias(&op))
      continue;
    int64_t time = intervals.at(isHandOver(&op) ? owner : &op).last;
    for (Value root : llvm::map_range(op.getOperands(), rootOf))
      lastUses[root] = std::max(lastUses.lookup(root), time);
  }
}

/// Assigns allocations to the values of a block. Its reads and arguments already have theirs.
void ProgramMemory::place(Operation *owner, ArrayRef<Write> writes) {
  Block &code = codeOf(owner);
  findLastUses(owner);
  for (ConstantOp literal : code.getOps<ConstantOp>())
    assign(literal, {literal.getValue()});
  LastReads lastReads;
  for (Operation &op : code) {
    if (isa<ReadOp, ArgumentOp>(op)) {
      Allocation allocation = allocations.at(op.getResult(0));
      int64_t &lastRead = lastReads[{allocation.key, allocation.temporary}];
      lastRead = std::max(lastRead, lastUses.lookup(op.getResult(0)));
    }
  }

  SmallVector<Write> copied;
  for (const Write &write : writes)
    if (!tryToWriteInPlace(write.value, write.allocation, lastReads))
      copied.push_back(write);
  for (Operation &op : code) {
    for (OpResult result : op.getResults()) {
      if (!isAlias(&op) && !allocations.contains(result)) {
        assign(result, allocate(result));
      }
    }
    if (auto control = dyn_cast<Control>(op))
      placeRegion(control);
  }
  planCopies(owner, copied);
}

void ProgramMemory::placeRegion(Control op) {
  auto allocationOf = [&](Value value) { return allocations.at(rootOf(value)); };
  for (auto [input, result] :
       llvm::zip(op.getInputs().take_front(op.getCarried()), op->getResults()))
    if (allocationOf(input) != allocationOf(result))
      firstMoves[op].push_back({originOf(op), input, allocationOf(input), allocationOf(result)});
  auto scan = dyn_cast<ScanOp>(*op);
  for (ArgumentOp argument : bodyOf(op).getOps<ArgumentOp>()) {
    const Value outer =
        isCarried(argument) ? op->getResult(argument.getIndex()) : inputOf(argument);
    assign(argument, isSliced(argument) ? sliceFor(scan, outer) : allocationOf(outer));
  }
  if (isa<LoopOp>(op)) {
    Type type = RankedTensorType::get({}, IntegerType::get(op.getContext(), 64));
    counters[op] = newTemporary(type, intervals.at(op).first, intervals.at(op).last);
    for (IterationOp iteration : bodyOf(op).getOps<IterationOp>())
      assign(iteration, counters.at(op));
  }
  SmallVector<Write> writes;
  for (auto [index, value, result] : llvm::enumerate(yieldOf(op).getValues(), op->getResults()))
    writes.push_back(
        {originOf(value), value,
         scan && scan.isStacked(index) ? sliceFor(scan, result) : allocationOf(result)});
  place(op, writes);
}

void ProgramMemory::assign(Value value, Allocation allocation) {
  allocations[value] = allocation;
  if (allocation.key)
    assignedValues[allocation.key].push_back(value);
}

bool ProgramMemory::mayOverwrite(OpResult result, Allocation allocation) const {
  // For state, it is quicker to search the uses than the operands: a launch that updates all
  // parameters has thousands of those.
  if (allocation.key) {
    SmallVector<Value, 2> names = assignedValues.lookup(allocation.key);
    while (!names.empty())
      for (OpOperand &use : names.pop_back_val().getUses())
        if (isAlias(use.getOwner()))
          names.push_back(use.getOwner()->getResult(0));
        else if (use.getOwner() == result.getOwner() && !allowsOverwrite(result, use, symbols))
          return false;
    return true;
  }
  return llvm::all_of(result.getOwner()->getOpOperands(), [&](OpOperand &operand) {
    auto found = allocations.find(rootOf(operand.get()));
    return found == allocations.end() || found->second != allocation ||
           allowsOverwrite(result, operand, symbols);
  });
}

bool ProgramMemory::tryToWriteInPlace(Value value, Allocation allocation,
                                      const LastReads &lastReads) {
  auto result = cast<OpResult>(rootOf(value));
  if (auto found = allocations.find(result); found != allocations.end())
    return found->second == allocation;
  Operation *op = result.getOwner();
  int64_t time = intervals.at(op).last;
  if (isa<InputOp, ScalarOp>(op) ||
      lastReads.lookup({allocation.key, allocation.temporary}) > time ||
      !mayOverwrite(result, allocation))
    return false;
  assign(result, allocation);

  // If the first value of what a region carries is computed there too, no copy is needed on entry.
  auto control = dyn_cast<Control>(op);
  if (control && result.getResultNumber() < control.getCarried()) {
    Value first = rootOf(control.getInputs()[result.getResultNumber()]);
    if (lastUses.lookup(first) == time &&
        llvm::count(llvm::map_range(op->getOperands(), rootOf), first) == 1)
      tryToWriteInPlace(first, allocation, lastReads);
  }
  return true;
}

ProgramMemory::Allocation ProgramMemory::newTemporary(Type type, int64_t first, int64_t last) {
  liveRanges.push_back({.bytes = resident.bytesFor(type), .first = first, .last = last});
  temporaryTypes.push_back(type);
  return {.temporary = liveRanges.size() - 1};
}

ProgramMemory::Allocation ProgramMemory::sliceFor(ScanOp scan, Value whole) {
  const Attribute key = IntegerAttr::get(IndexType::get(scan.getContext()), slices.size());
  slices[key] = {scan, whole};
  return {.key = key};
}

/// Reuses the temporary of an operand whose live range ends here, if the op allows that.
ProgramMemory::Allocation ProgramMemory::allocate(OpResult result) {
  Operation *op = result.getOwner();
  Interval interval = intervals.at(op);
  int64_t last = std::max(lastUses.lookup(result), interval.last + 1);
  for (OpOperand &operand : op->getOpOperands()) {
    Allocation allocation = allocations.at(rootOf(operand.get()));
    if (!allocation.key && liveRanges[allocation.temporary].last == interval.last &&
        allowsOverwrite(result, operand, symbols) && mayOverwrite(result, allocation)) {
      liveRanges[allocation.temporary].last = last;
      return allocation;
    }
  }
  return newTemporary(result.getType(), interval.first, last);
}

/// The old value of a state may be an output, or the new value of another state. Such values are
/// set aside before any state is replaced.
void ProgramMemory::planCopies(Operation *owner, ArrayRef<Write> writes) {
  DenseSet<LastReads::key_type> replaced;
  for (const Write &write : writes)
    replaced.insert({write.allocation.key, write.allocation.temporary});
  int64_t end = intervals.at(owner).last;
  SmallVector<Move, 0> &moves = finalMoves[owner];
  for (Operation &op : codeOf(owner)) {
    if (!isa<ReadOp, ArgumentOp>(op))
      continue;
    Value old = op.getResult(0);
    Allocation allocation = allocations.at(old);
    if (replaced.contains({allocation.key, allocation.temporary}) && lastUses.lookup(old) == end) {
      setAside[old] = newTemporary(old.getType(), end, end);
      moves.push_back({originOf(&op), old, allocation, setAside.at(old)});
    }
  }
  for (const Write &write : writes)
    moves.push_back({write.origin, write.value, finalAllocationOf(write.value), write.allocation});
}

ProgramMemory::Allocation ProgramMemory::finalAllocationOf(Value value) const {
  return setAside.lookup_or(rootOf(value), allocations.at(rootOf(value)));
}

ProgramMemory::Address ProgramMemory::addressOf(Allocation allocation) const {
  if (!allocation.key)
    return {resident.bytes() + liveRanges[allocation.temporary].offset};
  return slices.contains(allocation.key) ? Address{.slice = allocation.key}
                                         : Address{resident.offsetOf(allocation.key)};
}

ProgramMemory::Address ProgramMemory::addressOf(Value value) const {
  return addressOf(allocations.at(rootOf(value)));
}

ProgramMemory::Address ProgramMemory::finalAddressOf(Value value) const {
  return addressOf(finalAllocationOf(value));
}

SmallVector<std::pair<LiveRange, Type>, 0> ProgramMemory::temporaries() const {
  SmallVector<std::pair<LiveRange, Type>, 0> all;
  for (auto [range, type] : llvm::zip_equal(liveRanges, temporaryTypes))
    all.emplace_back(range, type).first.offset += resident.bytes();
  return all;
}

SmallVector<ProgramMemory::Copy> ProgramMemory::copiesOf(ArrayRef<Move> moves) const {
  return llvm::map_to_vector(moves, [&](const Move &move) {
    return Copy{move.origin, move.value, addressOf(move.source), addressOf(move.target)};
  });
}

SmallVector<ProgramMemory::Copy> ProgramMemory::firstCopies(Control op) const {
  return copiesOf(firstMoves.lookup(op));
}

SmallVector<ProgramMemory::Copy> ProgramMemory::finalCopies(Operation *owner) const {
  return copiesOf(finalMoves.lookup(owner));
}

} // namespace dtc
